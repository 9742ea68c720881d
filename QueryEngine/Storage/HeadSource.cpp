#include "QueryEngine/Storage/HeadSource.h"

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Storage/SegmentSource.h"

namespace kiln {
namespace {

/// One part, which runs through those of the source in turn.
class HeadSource final : public ColumnSource {
 public:
  HeadSource(std::shared_ptr<ColumnSource> source, uint64_t rows)
      : source_(std::move(source)), rows_(rows) {}

  const std::vector<Field>& schema() const override { return source_->schema(); }
  size_t parts() const override { return std::min<size_t>(source_->parts(), 1); }
  std::optional<uint64_t> rows() const override {
    const std::optional<uint64_t> all = source_->rows();
    return all ? std::optional(std::min(*all, rows_)) : std::nullopt;
  }
  bool concurrent() const override { return false; }
  bool keepsBatches() const override { return source_->keepsBatches(); }

  Owned<ArrowArrayStream> read(size_t /*part*/, std::span<const size_t> fields,
                               const StopToken& stop) override {
    const auto stream = std::make_shared<Owned<ArrowArrayStream>>(source_->read(0, fields, stop));
    const auto schema = std::make_shared<const Owned<ArrowSchema>>(schemaOf(*stream->get()));
    auto next = [source = source_, stream, fields = std::vector(fields.begin(), fields.end()),
                 part = size_t{0}, left = rows_, &stop]() mutable {
      while (left > 0 && part < source->parts()) {
        if (!*stream) *stream = source->read(part, fields, stop);
        if (Owned<ArrowArray> batch = nextBatch(*stream->get(), fields.size())) {
          const uint64_t rows = std::min<uint64_t>(batch->length, left);
          batch->length = static_cast<int64_t>(rows);
          left -= rows;
          return batch;
        }
        *stream = {};
        ++part;
      }
      return Owned<ArrowArray>();
    };
    return functionStream([schema] { return borrow(**schema, schema); }, std::move(next));
  }

 private:
  std::shared_ptr<ColumnSource> source_;
  uint64_t rows_;
};

}  // namespace

std::shared_ptr<ColumnSource> headOf(std::shared_ptr<ColumnSource> source, uint64_t rows) {
  const auto* own = dynamic_cast<const SegmentSource*>(source.get());
  if (auto head = own != nullptr ? own->head(rows) : nullptr) return head;
  return std::make_shared<HeadSource>(std::move(source), rows);
}

}  // namespace kiln
