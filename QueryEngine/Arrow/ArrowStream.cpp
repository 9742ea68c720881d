#include "QueryEngine/Arrow/ArrowStream.h"

#include <cerrno>
#include <string>
#include <system_error>

#include "QueryEngine/Arrow/ArrowView.h"
#include "QueryEngine/Arrow/BatchStream.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

void checkOpen(const ArrowArrayStream& stream) {
  if (stream.release == nullptr || stream.get_schema == nullptr || stream.get_next == nullptr) {
    throw InputError("The Arrow stream is released or malformed");
  }
}

void checkStatus(ArrowArrayStream& stream, int status) {
  if (status == 0) return;
  if (const std::exception_ptr failure = failureOf(stream)) std::rethrow_exception(failure);
  const char* reason = stream.get_last_error != nullptr ? stream.get_last_error(&stream) : nullptr;
  const std::string message =
      reason != nullptr && *reason != '\0'
          ? reason
          : "The Arrow stream failed: " + std::generic_category().message(status);
  if (status == ENOMEM) throw OutOfMemoryError(message);
  throw InputError(message);
}

}  // namespace

Owned<ArrowArray> nextBatch(ArrowArrayStream& stream, size_t columns) {
  checkOpen(stream);
  Owned<ArrowArray> batch;
  checkStatus(stream, stream.get_next(&stream, batch.get()));
  if (batch) checkBatch(*batch, columns);
  return batch;
}

Owned<ArrowSchema> schemaOf(ArrowArrayStream& stream) {
  checkOpen(stream);
  Owned<ArrowSchema> schema;
  checkStatus(stream, stream.get_schema(&stream, schema.get()));
  return schema;
}

void checkBatch(const ArrowArray& batch, size_t columns) {
  if (batch.release == nullptr) throw InputError("An Arrow batch is already released");
  if (batch.length < 0 || batch.offset < 0 || batch.length > INT64_MAX - batch.offset) {
    throw InputError("An Arrow batch has an impossible length or offset");
  }
  if (batch.n_children != static_cast<int64_t>(columns) ||
      (columns > 0 && batch.children == nullptr)) {
    throw InputError(concat("An Arrow batch lacks the ", columns, " columns of its schema"));
  }
  if (batch.null_count != 0 && batch.n_buffers > 0 && batch.buffers != nullptr &&
      batch.buffers[0] != nullptr &&
      ArrowBitCountSet(static_cast<const uint8_t*>(batch.buffers[0]), batch.offset, batch.length) <
          batch.length) {
    throw InputError("A row of an Arrow batch is NULL as a whole");
  }
}

}  // namespace kiln
