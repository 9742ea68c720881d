#include "QueryEngine/DuckDb/Sources.h"

#include <algorithm>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

struct Layout : QueriedRows {
  std::vector<QueriedPart> parts;
  std::optional<uint64_t> rows;
};

class PartReader {
 public:
  PartReader(std::shared_ptr<const Layout> layout, const QueriedPart& part,
             const std::string& columns, const StopToken& stop)
      : layout_(std::move(layout)),
        expectedRows_(part.rows),
        connection_(layout_->onlyConnection ? layout_->onlyConnection
                                            : std::make_shared<Connection>(layout_->database)),
        cursor_(*connection_,
                {concat("SELECT ", columns, " FROM ", part.from.text), part.from.values}, stop) {}

  Owned<ArrowSchema> schema() { return cursor_.schema(); }

  Owned<ArrowArray> next() {
    Owned<ArrowArray> batch = cursor_.next();
    const bool checksFiles = !batch || rows_ == 0;  // A reader of the first rows meets no end.
    if (batch) rows_ += static_cast<uint64_t>(batch->length);
    if ((!batch && rows_ != expectedRows_.value_or(rows_)) ||
        (checksFiles && !layout_->files.unchanged())) {
      throw InputError(concat(layout_->name, " is damaged, or changed while it was read"));
    }
    return batch;
  }

 private:
  std::shared_ptr<const Layout> layout_;
  std::optional<uint64_t> expectedRows_;
  uint64_t rows_ = 0;
  std::shared_ptr<Connection> connection_;
  Cursor cursor_;
};

class DuckDbSource final : public ColumnSource {
 public:
  explicit DuckDbSource(Layout layout) : layout_(std::make_shared<Layout>(std::move(layout))) {}

  const std::vector<Field>& schema() const override { return layout_->schema; }
  size_t parts() const override { return layout_->parts.size(); }
  std::optional<uint64_t> rows() const override { return layout_->rows; }
  bool concurrent() const override { return !layout_->onlyConnection; }

  uint64_t nextBoundary(size_t part, uint64_t row) const override {
    const std::vector<uint64_t>& boundaries = layout_->parts[part].boundaries;
    const auto next = std::ranges::upper_bound(boundaries, row);
    return next != boundaries.end() ? *next : UINT64_MAX;
  }

  Owned<ArrowArrayStream> read(size_t part, std::span<const size_t> fields,
                               const StopToken& stop) override {
    // A later file may hold a column in another type than the first, whose types the table has.
    const std::string columns = join(fields, ", ", [this](size_t position) {
      const Field& field = layout_->schema[position];
      return concat("CAST(", quoteName(field.name), " AS ", field.type.name(), ')');
    });
    const auto reader = std::make_shared<PartReader>(layout_, layout_->parts[part], columns, stop);
    return functionStream([reader] { return reader->schema(); },
                          [reader] { return reader->next(); });
  }

 private:
  std::shared_ptr<const Layout> layout_;
};

}  // namespace

std::shared_ptr<ColumnSource> openQuery(QueriedRows rows, std::vector<QueriedPart> parts) {
  std::optional<uint64_t> total = 0;
  for (const QueriedPart& part : parts) {
    total = total && part.rows ? std::optional(*total + *part.rows) : std::nullopt;
  }
  return std::make_shared<DuckDbSource>(Layout{std::move(rows), std::move(parts), total});
}

}  // namespace kiln
