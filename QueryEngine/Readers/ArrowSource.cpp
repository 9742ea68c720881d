#include "QueryEngine/Readers/ArrowSource.h"

#include <limits>
#include <mutex>
#include <numeric>
#include <string>
#include <utility>

#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/ArrowDeviceInput.h"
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

/// A malformed column stays so, for its reader to report.
void sliceColumn(ArrowArray& column, int64_t skip, int64_t rows) {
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

}  // namespace

struct ArrowSource::Data : std::enable_shared_from_this<Data> {
  Owned<ArrowSchema> schema;
  std::vector<Owned<ArrowArray>> batches;
  std::vector<Field> fields;
  std::vector<std::vector<Piece>> parts;
  uint64_t rows = 0;
  std::optional<device::Device> home;
  mutable std::mutex mutex;
  mutable std::vector<Owned<ArrowArray>> copies;  ///< On the host, once it has read any.

  const ArrowArray& onHost(size_t batch) const {
    if (!home) return *batches[batch];
    const std::scoped_lock lock(mutex);
    if (copies.empty()) copies = copiesOnHost(*schema, batches, *home);
    return *copies[batch];
  }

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

  /// Slices the columns and not the struct, since some consumers ignore a batch's own offset.
  Owned<ArrowArray> batchOf(const Piece& piece, const std::vector<size_t>& chosen) const {
    Owned<ArrowArray> batch = borrow(onHost(piece.batch), shared_from_this(), &chosen);
    for (ArrowArray* column : std::span(batch->children, chosen.size())) {
      if (column != nullptr) sliceColumn(*column, batch->offset + piece.first, piece.rows);
    }
    static const void* noValidity = nullptr;
    batch->n_buffers = 1;
    batch->buffers = &noValidity;
    batch->offset = batch->null_count = 0;
    batch->length = piece.rows;
    return batch;
  }

  Owned<ArrowArrayStream> stream(std::vector<Piece> pieces,
                                 const std::vector<size_t>& chosen) const {
    const auto self = shared_from_this();
    return functionStream([self, chosen] { return borrow(*self->schema, self, &chosen); },
                          [self, chosen, pieces = std::move(pieces), next = size_t{0}]() mutable {
                            return next < pieces.size() ? self->batchOf(pieces[next++], chosen)
                                                        : Owned<ArrowArray>();
                          });
  }
};

ArrowSource::ArrowSource(Owned<ArrowSchema> schema, std::vector<Owned<ArrowArray>> batches,
                         std::vector<Field> fields, std::optional<device::Device> home) {
  if (!schema) throw InputError("The Arrow schema is already released");
  const auto data = std::make_shared<Data>();
  data->fields = arrowFields(*schema);
  data->schema = std::move(schema);
  data->batches = std::move(batches);
  data->home = std::move(home);
  data->split();
  if (fields.empty()) {
    for (size_t i = 0; i < data->fields.size(); ++i) {
      std::vector<const ArrowArray*> arrays;
      for (const Owned<ArrowArray>& batch : data->batches) arrays.push_back(batch->children[i]);
      data->fields[i].type = arrowType(*data->schema->children[i], arrays);
    }
  } else if (fields.size() == data->fields.size()) {
    data->fields = std::move(fields);
  } else {
    throw InputError(concat("The Arrow schema has ", data->fields.size(), " columns instead of ",
                            fields.size()));
  }
  data_ = data;
}

std::shared_ptr<ArrowSource> ArrowSource::fromStream(Owned<ArrowArrayStream> stream) {
  Owned<ArrowSchema> schema = schemaOf(*stream.get());
  const size_t columns = arrowFields(*schema).size();
  return std::make_shared<ArrowSource>(std::move(schema), allBatches(*stream.get(), columns));
}

const std::vector<Field>& ArrowSource::schema() const { return data_->fields; }

size_t ArrowSource::parts() const { return data_->parts.size(); }

std::optional<uint64_t> ArrowSource::rows() const { return data_->rows; }

std::optional<ArrowBatches> ArrowSource::batches() const {
  return ArrowBatches{&*data_->schema, data_->batches, data_->home};
}

double ArrowSource::coreMsThatAGpuSaves(size_t field) const {
  // Rows that lie on a GPU are to stay there, and its driver has started already.
  if (data_->home) return std::numeric_limits<double>::infinity();
  const double rowNs = schema()[field].type.isString() ? 15 : 3;
  return rowNs * static_cast<double>(data_->rows) / 1e6;
}

Owned<ArrowArrayStream> ArrowSource::read(size_t part, std::span<const size_t> fields,
                                          const StopToken& /*stop*/) {
  KILN_CHECK(part < parts());
  for (const size_t field : fields) KILN_CHECK(field < schema().size());
  return data_->stream(data_->parts[part], {fields.begin(), fields.end()});
}

Owned<ArrowArrayStream> ArrowSource::readAll() const {
  std::vector<Piece> pieces;
  for (const auto& part : data_->parts) pieces.insert(pieces.end(), part.begin(), part.end());
  std::vector<size_t> fields(schema().size());
  std::iota(fields.begin(), fields.end(), 0);
  return data_->stream(std::move(pieces), fields);
}

}  // namespace kiln
