#include "QueryEngine/Readers/ArrowSource.h"

#include <cerrno>
#include <numeric>
#include <string>
#include <utility>

#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Arrow/BatchStream.h"
#include "QueryEngine/Storage/Segment.h"
#include "Shared/Log.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr int64_t kPartRows = 4 * kSegmentRows;

/// Some rows of one batch.
struct Piece {
  size_t batch;
  int64_t first;
  int64_t rows;
};

}  // namespace

struct ArrowSource::Data {
  Owned<ArrowSchema> schema;
  std::vector<Owned<ArrowArray>> batches;
  std::vector<Field> fields;
  std::vector<std::vector<Piece>> parts;
  uint64_t rows = 0;

  void split() {
    for (size_t batch = 0; batch < batches.size(); ++batch) {
      checkBatch(*batches[batch], fields.size());
      for (int64_t first = 0; first < batches[batch]->length;) {
        const auto filled = static_cast<int64_t>(rows % kPartRows);
        if (filled == 0) parts.emplace_back();
        const int64_t count = std::min(kPartRows - filled, batches[batch]->length - first);
        parts.back().push_back({batch, first, count});
        first += count;
        rows += count;
      }
    }
  }
};

class ArrowSource::Stream {
 public:
  static Owned<ArrowArrayStream> open(std::shared_ptr<const Data> data, std::vector<Piece> pieces,
                                      std::vector<size_t> fields) {
    ArrowArrayStream stream{
        .get_schema = [](ArrowArrayStream* self,
                         ArrowSchema* out) { return answer(self, out, &Stream::schema); },
        .get_next = [](ArrowArrayStream* self,
                       ArrowArray* out) { return answer(self, out, &Stream::next); },
        .get_last_error = [](ArrowArrayStream*) -> const char* { return nullptr; },
        .release =
            [](ArrowArrayStream* self) {
              delete static_cast<Stream*>(self->private_data);
              self->release = nullptr;
            },
        .private_data = new Stream(std::move(data), std::move(pieces), std::move(fields))};
    return Owned<ArrowArrayStream>(&stream);
  }

 private:
  Stream(std::shared_ptr<const Data> data, std::vector<Piece> pieces, std::vector<size_t> fields)
      : data_(std::move(data)), pieces_(std::move(pieces)), fields_(std::move(fields)) {}

  template <typename Struct, typename Method>
  static int answer(ArrowArrayStream* self, Struct* out, Method method) {
    try {
      *out = (static_cast<Stream*>(self->private_data)->*method)().release();
      return 0;
    } catch (const std::bad_alloc&) {
      return ENOMEM;
    }
  }

  Owned<ArrowSchema> schema() const { return borrow(*data_->schema, data_, &fields_); }

  /// Slices the columns and not the struct, since some consumers ignore a batch's own offset.
  Owned<ArrowArray> next() {
    if (next_ == pieces_.size()) return {};
    const Piece& piece = pieces_[next_++];
    Owned<ArrowArray> batch = borrow(*data_->batches[piece.batch], data_, &fields_);
    const int64_t skip = batch->offset + piece.first;
    for (ArrowArray* column : std::span(batch->children, fields_.size())) {
      if (column != nullptr) slice(*column, skip, piece.rows);
    }
    static const void* noValidity = nullptr;
    batch->n_buffers = 1;
    batch->buffers = &noValidity;
    batch->offset = batch->null_count = 0;
    batch->length = piece.rows;
    return batch;
  }

  /// A malformed column stays so, for its reader to report.
  static void slice(ArrowArray& column, int64_t skip, int64_t rows) {
    if (column.offset < 0 || column.length < 0 || column.length > INT64_MAX - column.offset) return;
    if (column.length < skip + rows) {
      column.length = 0;
    } else if (column.length > rows) {
      const bool hasBitmap =
          column.n_buffers > 0 && column.buffers != nullptr && column.buffers[0] != nullptr;
      if (column.null_count != 0 && hasBitmap) column.null_count = -1;
      column.null_count = std::min(column.null_count, rows);
      column.offset += skip;
      column.length = rows;
    }
  }

  std::shared_ptr<const Data> data_;
  std::vector<Piece> pieces_;
  std::vector<size_t> fields_;
  size_t next_ = 0;
};

ArrowSource::ArrowSource(Owned<ArrowSchema> schema, std::vector<Owned<ArrowArray>> batches,
                         std::vector<Field> fields) {
  if (!schema) throw InputError("The Arrow schema is already released");
  const auto data = std::make_shared<Data>(std::move(schema), std::move(batches));
  data->fields = arrowFields(*data->schema);
  if (!fields.empty()) {
    if (fields.size() != data->fields.size()) {
      throw InputError(concat("The Arrow schema has ", data->fields.size(), " columns instead of ",
                              fields.size()));
    }
    data->fields = std::move(fields);
  }
  data->split();
  data_ = data;
}

std::shared_ptr<ArrowSource> ArrowSource::fromStream(Owned<ArrowArrayStream> stream) {
  Owned<ArrowSchema> schema = schemaOf(*stream.get());
  const size_t columns = arrowFields(*schema).size();
  std::vector<Owned<ArrowArray>> batches;
  while (Owned<ArrowArray> batch = nextBatch(*stream.get(), columns)) {
    batches.push_back(std::move(batch));
  }
  return std::make_shared<ArrowSource>(std::move(schema), std::move(batches));
}

const std::vector<Field>& ArrowSource::schema() const { return data_->fields; }

size_t ArrowSource::parts() const { return data_->parts.size(); }

std::optional<uint64_t> ArrowSource::rows() const { return data_->rows; }

Owned<ArrowArrayStream> ArrowSource::read(size_t part, std::span<const size_t> fields,
                                          const StopToken& /*stop*/) {
  KILN_CHECK(part < parts());
  for (const size_t field : fields) KILN_CHECK(field < schema().size());
  return Stream::open(data_, data_->parts[part], {fields.begin(), fields.end()});
}

Owned<ArrowArrayStream> ArrowSource::readAll() const {
  std::vector<Piece> pieces;
  for (const auto& part : data_->parts) pieces.insert(pieces.end(), part.begin(), part.end());
  std::vector<size_t> fields(schema().size());
  std::iota(fields.begin(), fields.end(), 0);
  return Stream::open(data_, std::move(pieces), std::move(fields));
}

}  // namespace kiln
