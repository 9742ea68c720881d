#pragma once

#include <unistd.h>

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

inline size_t pageBytes() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

}  // namespace kiln::device
