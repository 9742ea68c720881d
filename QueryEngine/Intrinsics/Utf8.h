#pragma once

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): there is no C++ library here.

namespace kiln::runtime {

/// `constexpr`, so that CUDA's kernels can call it too.
constexpr bool isUtf8(const uint8_t* bytes, uint32_t length) {
  for (uint32_t i = 0; i < length;) {
    uint32_t point = bytes[i++];
    if (point < 0x80) continue;
    const uint32_t more = point < 0xE0 ? 1 : point < 0xF0 ? 2 : 3;
    if (point < 0xC2 || point > 0xF4 || more > length - i) return false;
    point &= 0x3F >> more;
    for (const uint32_t end = i + more; i < end; ++i) {
      if (bytes[i] >> 6 != 2) return false;
      point = point << 6 | (bytes[i] & 0x3F);
    }
    const bool isOverlong = more > 1 && point < 1U << (5 * more + 1);
    if (isOverlong || point > 0x10FFFF || point >> 11 == 0xD800 >> 11) return false;
  }
  return true;
}

}  // namespace kiln::runtime
