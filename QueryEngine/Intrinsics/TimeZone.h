#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): there is no C++ library here.

namespace kiln::runtime {

/// A stretch of time in which a zone's clocks keep one offset. Both are in microseconds.
struct ZonePeriod {
  int64_t start;
  int64_t offset;
};

}  // namespace kiln::runtime
