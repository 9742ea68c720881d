#include "QueryEngine/DuckDb/Sources.h"

#include <algorithm>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr uint64_t kRowGroupRows = 122'880;  // Of DuckDB's own tables.

/// Each part costs DuckDB a look at every row group, so there are only enough to keep cores busy.
uint64_t rowsPerPart(uint64_t rows, unsigned threads) {
  constexpr uint64_t kPartsPerThread = 3;
  return (rows / (kPartsPerThread * threads) / kRowGroupRows + 1) * kRowGroupRows;
}

struct Part {
  BoundSql from;  ///< What follows FROM.
  std::optional<uint64_t> rows;
};

struct Layout : QueriedRows {
  std::vector<Part> parts;
  std::optional<uint64_t> rows;
};

class PartReader {
 public:
  PartReader(std::shared_ptr<const Layout> layout, const Part& part, const std::string& columns,
             const StopToken& stop)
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

bool hasColumn(const std::vector<Field>& schema, std::string_view name) {
  return std::ranges::any_of(schema,
                             [name](const Field& field) { return lowerCase(field.name) == name; });
}

std::string rangeOf(const std::string& relation, std::string_view rowNumber, uint64_t begin,
                    uint64_t end) {
  return concat(relation, " WHERE ", rowNumber, " >= ", begin, " AND ", rowNumber, " < ", end);
}

}  // namespace

std::shared_ptr<ColumnSource> openQuery(QueriedRows rows, BoundSql from) {
  return std::make_shared<DuckDbSource>(Layout{std::move(rows), {{std::move(from)}}});
}

StoredSource openStoredTable(const QueriedRows& table, bool scansInOrder, uint64_t firstRow,
                             const StopToken& stop) {
  const auto connection =
      table.onlyConnection ? table.onlyConnection : std::make_shared<Connection>(table.database);
  const bool hasRowIds = !hasColumn(table.schema, "rowid");
  if (!hasRowIds && !scansInOrder) {
    throw UnsupportedError("Kiln needs preserve_insertion_order to read a column named rowid");
  }
  const bool split = hasRowIds && !table.onlyConnection;
  const TextRows sizes = connection->queryText(
      concat("SELECT count(*)::VARCHAR, ",
             split ? concat("coalesce(max(rowid) + 1, ", firstRow, ')') : "count(*)",
             "::VARCHAR FROM ", table.name,
             firstRow > 0 ? concat(" WHERE rowid >= ", firstRow) : ""),
      stop);
  const uint64_t endRow = std::stoull(sizes.at(0).at(1));
  Layout layout{table, {}, std::stoull(sizes[0][0])};
  const bool hasGaps = endRow - firstRow != layout.rows;

  const std::string order = scansInOrder ? "" : " ORDER BY rowid";
  if (split) {
    const uint64_t partRows = rowsPerPart(endRow - firstRow, layout.database->threads());
    for (uint64_t begin = firstRow; begin < endRow || layout.parts.empty(); begin += partRows) {
      const uint64_t end = std::min(begin + partRows, endRow);
      layout.parts.push_back({rangeOf(table.name, "rowid", begin, end) + order,
                              hasGaps ? std::nullopt : std::optional(end - begin)});
    }
  } else {
    layout.parts.push_back({table.name + order, layout.rows});
  }
  return {std::make_shared<DuckDbSource>(std::move(layout)), hasGaps, split};
}

}  // namespace kiln
