#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "Shared/Type.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// A struct schema, with each type as DuckDB exports it, so that DuckDB reads the same type back:
/// BOOLEAN as bits, DECIMAL as decimal128, HUGEINT as its lossless extension type, INTERVAL as
/// month-day-nanosecond, VARCHAR as utf8 with 32-bit offsets, and ENUM as an ordered utf8
/// dictionary with unsigned indices of `arrowWidth` bytes. Its structs do not own their strings,
/// and so may be pointed at others.
/// @param timeZone  In which its TIMESTAMPTZ columns are shown.
Owned<ArrowSchema> arrowSchema(std::span<const Field> fields, std::string_view timeZone = "UTC");

/// Turns an interval of Kiln's into Arrow's, which counts nanoseconds. False, and `value` is as it
/// was, if that takes more than 292 years of them.
inline bool toArrowInterval(UInt128& value) {
  int64_t nanos = 0;
  if (__builtin_mul_overflow(static_cast<int64_t>(value >> 64), 1000, &nanos)) return false;
  value = static_cast<UInt128>(nanos) << 64 | static_cast<uint64_t>(value);
  return true;
}

/// Arrow has a UUID's bytes in the order of its text.
inline UInt128 toArrowUuid(UInt128 value) { return reverseBytes(value) ^ 0x80; }
inline UInt128 fromArrowUuid(UInt128 bytes) { return reverseBytes(bytes ^ 0x80); }

/// Bytes for each value of a type other than BOOLEAN, in that schema; 0 if it has offsets or is
/// nested.
int arrowWidth(const Type& type);

/// What an array points to. A consumer may move a child out and release it later, so each array
/// owns only its own parts.
struct ArrayParts {
  std::vector<const void*> buffers;
  std::vector<std::shared_ptr<void>> owners;  ///< Of the buffers.
  std::vector<Owned<ArrowArray>> children;
  Owned<ArrowArray> dictionary;

  /// Makes `memory` the next buffer, and returns it. A validity that is left out is null.
  void* add(std::shared_ptr<void> memory) {
    buffers.push_back(memory.get());
    return owners.emplace_back(std::move(memory)).get();
  }
};

Owned<ArrowArray> arrowArray(int64_t rows, int64_t nulls, ArrayParts parts);

/// The buffers are in Arrow's order, and so with the validity first. An ENUM gets its dictionary
/// from `type`.
Owned<ArrowArray> arrowColumn(const Type& type, int64_t rows, int64_t nulls, ArrayParts parts);
inline Owned<ArrowArray> arrowColumn(const Type& type, int64_t rows, int64_t nulls,
                                     std::vector<const void*> buffers,
                                     std::shared_ptr<void> owner) {
  return arrowColumn(type, rows, nulls, {std::move(buffers), {std::move(owner)}});
}

Owned<ArrowArray> arrowBatch(int64_t rows, std::vector<Owned<ArrowArray>> columns);

}  // namespace kiln
