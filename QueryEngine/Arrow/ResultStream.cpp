#include <cstring>
#include <span>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/DuckDb/ArrowStream.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "Shared/Int128.h"
#include "Shared/Text.h"
#include "kiln/Session.h"

// A result owns its structs and buffers, and releases them through `private_data` alone, so they
// are changed in place.

namespace kiln {
namespace {

void packBooleans(ArrowArray& column) {
  auto* bytes = static_cast<uint8_t*>(const_cast<void*>(column.buffers[1]));
  for (int64_t row = 0; row < column.offset + column.length; ++row) {
    const int bit = (bytes[row] != 0 ? 1 : 0) << (row % 8);
    bytes[row / 8] = static_cast<uint8_t>(row % 8 == 0 ? bit : bytes[row / 8] | bit);
  }
}

void requireDecimalRange(const ArrowArray& column, std::string_view name) {
  const Range range = Type::decimal(38, 0).range();
  const auto* validity = static_cast<const uint8_t*>(column.buffers[0]);
  for (int64_t row = column.offset; row < column.offset + column.length; ++row) {
    if (validity != nullptr && ((validity[row / 8] >> (row % 8)) & 1) == 0) continue;
    Int128 value = 0;
    std::memcpy(&value, static_cast<const char*>(column.buffers[1]) + row * 16, sizeof value);
    if (value < range.min || value > range.max) {
      throw ExecutionError(concat("A HUGEINT in the column ", name,
                                  " has 39 digits, which Arrow's decimals cannot hold; cast it to "
                                  "VARCHAR or DOUBLE"));
    }
  }
}

// NOLINTNEXTLINE(misc-no-recursion)
void dropExtensions(ArrowSchema& schema, std::span<ArrowArray* const> arrays) {
  for (int64_t i = 0; i < schema.n_children; ++i) {
    std::vector<ArrowArray*> children;
    for (const ArrowArray* array : arrays) children.push_back(array->children[i]);
    dropExtensions(*schema.children[i], children);
  }
  if (schema.metadata == nullptr) return;
  const std::string type = sqlTypeName(schema, nullptr);
  if (type == "BOOLEAN" && std::string_view(schema.format) == "c") {
    for (ArrowArray* array : arrays) packBooleans(*array);
    schema.format = "b";
    schema.metadata = nullptr;
  } else if (type == "HUGEINT") {
    for (const ArrowArray* array : arrays) requireDecimalRange(*array, schema.name);
    schema.format = "d:38,0";
    schema.metadata = nullptr;
  }
}

}  // namespace

Owned<ArrowArrayStream> toArrowStream(Result result) {
  if (result.gpu >= 0) throw InputError("The rows are on a GPU, and this stream is the host's");
  if (!result.schema) result.schema = arrowSchema({});
  std::vector<ArrowArray*> batches;
  batches.reserve(result.batches.size());
  for (Owned<ArrowArray>& batch : result.batches) batches.push_back(batch.get());
  dropExtensions(*result.schema.get(), batches);

  const ArrowSource noRows(std::move(result.schema), {});
  const auto rows = std::make_shared<std::vector<Owned<ArrowArray>>>(std::move(result.batches));
  return makeStream(
      [noRows] {
        Owned<ArrowSchema> schema;
        Owned<ArrowArrayStream> stream = noRows.readAll();
        if (stream->get_schema(stream.get(), schema.get()) != 0) throw std::bad_alloc();
        return schema;
      },
      [rows, next = size_t{0}]() mutable {
        return next == rows->size() ? Owned<ArrowArray>() : std::move((*rows)[next++]);
      });
}

}  // namespace kiln
