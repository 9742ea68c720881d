#include <array>
#include <cstring>
#include <span>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Arrow/ArrowView.h"
#include "Shared/Int128.h"
#include "Shared/Text.h"
#include "kiln/Session.h"

// A result owns its buffers, so they are changed in place.

namespace kiln {
namespace {

void packBooleans(ArrowArray& column) {
  auto* bytes = static_cast<uint8_t*>(const_cast<void*>(column.buffers[1]));
  for (int64_t row = 0; row < column.offset + column.length; ++row) {
    const int bit = (bytes[row] != 0 ? 1 : 0) << (row % 8);
    bytes[row / 8] = static_cast<uint8_t>(row % 8 == 0 ? bit : bytes[row / 8] | bit);
  }
}

/// Passes each value of 16 bytes through `convert`, and returns whether it took them all.
template <typename Convert>
bool convertEach(std::span<ArrowArray* const> arrays, Convert convert) {
  for (const ArrowArray* array : arrays) {
    const auto* validity = static_cast<const uint8_t*>(array->buffers[0]);
    auto* values = static_cast<char*>(const_cast<void*>(array->buffers[1]));
    for (int64_t row = array->offset; row < array->offset + array->length; ++row) {
      if (validity != nullptr && ArrowBitGet(validity, row) == 0) continue;
      UInt128 value = 0;
      std::memcpy(&value, values + row * 16, sizeof value);
      const UInt128 before = value;
      if (!convert(value)) return false;
      if (value != before) std::memcpy(values + row * 16, &value, sizeof value);
    }
  }
  return true;
}

// NOLINTNEXTLINE(misc-no-recursion)
void dropExtensions(ArrowSchema& schema, std::span<ArrowArray* const> arrays, const char* column) {
  for (int64_t i = 0; i < schema.n_children; ++i) {
    std::vector<ArrowArray*> children;
    for (const ArrowArray* array : arrays) children.push_back(array->children[i]);
    dropExtensions(*schema.children[i], children,
                   column != nullptr ? column : schema.children[i]->name);
  }
  if (schema.metadata == nullptr) return;
  const ArrowFormat format = arrowFormat(schema);
  if (format.type == TypeId::Boolean && format.width == 1) {
    for (ArrowArray* array : arrays) packBooleans(*array);
    setFormat(schema, "b");
  } else if (format.type == TypeId::Int128) {
    const auto fits = [range = Type::decimal(38, 0).range()](Int128 value) {
      return value >= range.min && value <= range.max;
    };
    if (!convertEach(arrays, fits)) {
      throw ExecutionError(concat("A HUGEINT in the column ", column,
                                  " has 39 digits, which Arrow's decimals cannot hold; cast it to "
                                  "VARCHAR or DOUBLE"));
    }
    setFormat(schema, "d:38,0");
  } else if (format.layout == ArrowFormat::Layout::MonthDayMicros) {
    if (!convertEach(arrays, toArrowInterval)) {
      throw ExecutionError(concat("An INTERVAL in the column ", column,
                                  " has over 292 years in hours, which Arrow's intervals cannot "
                                  "hold; cast it to VARCHAR, or take its epoch()"));
    }
    setFormat(schema, "tin");
  }
}

}  // namespace

Owned<ArrowArrayStream> toArrowStream(Result result) {
  if (result.gpu >= 0) throw InputError("The rows are on a GPU, and this stream is the host's");
  Owned<ArrowSchema> schema = result.schema ? copyOf(*result.schema) : arrowSchema({});
  std::vector<ArrowArray*> batches;
  batches.reserve(result.batches.size());
  for (Owned<ArrowArray>& batch : result.batches) batches.push_back(batch.get());
  dropExtensions(*schema.get(), batches, nullptr);
  const auto first = std::make_shared<Owned<ArrowArrayStream>>(
      batchStream(std::move(schema), std::move(result.batches)));
  if (!result.more) return std::move(*first);

  const auto original = std::make_shared<Owned<ArrowSchema>>(std::move(result.schema));
  const auto next = [first, original, more = std::move(result.more)] {
    Owned<ArrowArray> batch = nextBatch(*first->get(), (*original)->n_children);
    if (batch) return batch;
    batch = more->next();
    if (batch) dropExtensions(*copyOf(**original).get(), std::array{batch.get()}, nullptr);
    return batch;
  };
  return functionStream([first] { return schemaOf(*first->get()); }, next);
}

}  // namespace kiln
