#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/Input.h"

namespace kiln::parquet::kernels {

/// The CRC-32 of gzip and of pages. Its polynomials have x^0 in their highest bit.
struct Checksum {
  uint32_t table[256];

  static uint32_t timesX(uint32_t bits) { return bits >> 1 ^ (0xEDB88320 & -(bits & 1)); }

  static uint32_t product(uint32_t a, uint32_t b) {
    uint32_t sum = 0;
    for (; a != 0; a <<= 1, b = timesX(b)) sum ^= b & -(a >> 31);
    return sum;
  }

  /// Each lane takes a stretch, and shifts its checksum past the bytes that follow.
  uint32_t of(const uint8_t* bytes, uint32_t count) {
    eachLane([&](uint32_t lane) {
      for (uint32_t i = lane; i < 256; i += kLanes) table[i] = product(1U << 23, i);
    });
    const uint32_t stretch = (count + kLanes - 1) / kLanes;
    const auto ofStretch = [&](uint32_t lane) {
      const uint32_t end = lesser(count, (lane + 1) * stretch);
      uint32_t sum = ~0U;
      uint64_t word = 0;
      for (uint32_t i = 0; lane * stretch + i < end; ++i, word >>= 8) {
        if (i % 8 == 0) word = wordAt(bytes + lane * stretch + i);
        sum = table[(sum ^ word) & 0xFF] ^ sum >> 8;
      }
      sum = ~sum;
      for (uint32_t after = count - end, power = 1U << 23; after > 0; after /= 2) {
        if (after % 2 == 1) sum = product(sum, power);
        power = product(power, power);
      }
      return sum;
    };
    return combineLanes(ofStretch, [](uint32_t a, uint32_t b) { return a ^ b; });
  }
};

}  // namespace kiln::parquet::kernels
