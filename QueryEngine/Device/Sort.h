#pragma once

#include <cstdint>
#include <span>

#include "QueryEngine/Device/Device.h"

namespace kiln {

/// One key of a sort, as arrays in device memory with an element for each row.
struct SortColumn {
  /// uint64_t words, which compare as unsigned; or, for strings, 64-bit addresses of their bytes.
  uint64_t values = 0;
  /// Of words: only this many low bits can be set.
  int bits = 64;
  /// Of strings: uint32_t lengths in bytes; 0 for words. Strings compare as unsigned bytes.
  uint64_t lengths = 0;
  /// Of strings. A word's order is in its bits.
  bool descending = false;
};

/// Orders `rows` rows by `keys`, the first being the most significant; rows that tie keep their
/// order. Returns the uint32_t numbers of the first min(rows, limit) of them. A small limit does
/// not sort everything. `keys` are not changed.
/// If the control block's status is or becomes other than running, the numbers are arbitrary.
/// @throws UnsupportedError  There are 2^32 rows or more.
DeviceMemory sortRows(ComputeDevice& device, Queue& queue, std::span<const SortColumn> keys,
                      uint64_t rows, uint64_t limit, const StopToken& stop);

}  // namespace kiln
