#pragma once

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstddef>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln::device {

constexpr size_t kKiB = size_t{1} << 10;
constexpr size_t kMiB = size_t{1} << 20;

/// No machine has this much. Sizes are refused above it, so sums of a few cannot overflow.
constexpr size_t kLargestBytes = size_t{1} << 56;

inline void checkSize(size_t bytes) {
  if (bytes > kLargestBytes)
    throw InputError(concat("A size of ", bytes, " bytes is out of range"));
}

constexpr size_t divideUp(size_t value, size_t step) { return (value + step - 1) / step; }
constexpr size_t roundUp(size_t value, size_t step) { return divideUp(value, step) * step; }

/// Rounds up to a multiple of `step`, and to one of eight sizes for each doubling, so that cached
/// blocks find new users and at most an eighth of one is waste.
constexpr size_t sizeClass(size_t bytes, size_t step) {
  return roundUp(std::max<size_t>(bytes, 1), std::max(step, std::bit_floor(bytes) / 8));
}

inline size_t pageBytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace kiln::device
