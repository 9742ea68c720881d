#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/Output.h"

namespace kiln::parquet::kernels {

/// One raw block of LZ4.
inline bool unlz4(Input in, Output& out) {
  const auto extended = [&](uint32_t length) {
    for (bool more = length == 15; more && in.require(length <= kMostPageBytes);) {
      const uint32_t next = in.byte();
      length += next;
      more = next == 255;
    }
    return length;
  };
  Steps steps(out, in.at);
  for (;;) {
    prefetch(in.at + 128);
    const uint32_t token = in.byte();
    if (!steps.literal(in.take(extended(token / 16)))) return false;
    if (in.left == 0) return steps.flush();
    const uint32_t distance = in.number(2);
    if (!steps.repeat(extended(token % 16) + 4, distance)) return false;
  }
}

}  // namespace kiln::parquet::kernels
