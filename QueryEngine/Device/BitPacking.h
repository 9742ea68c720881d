#pragma once

#include <cstdint>

namespace kiln {

/// How unsigned numbers lie in fewer bits than their type has, for the host's code and for kernels.
///
/// They lie in blocks of `kBlockRows`. A block is 32-bit words, in which the first number takes the
/// lowest bits. If it is `framed`, it begins with its least number, in eight bytes, and holds the
/// distances from that. The array is aligned to eight bytes, and a word past its end may be read.
struct BitPacking {
  static constexpr uint32_t kBlockRows = 256;
  static constexpr uint32_t kMostBits = 32;
  static constexpr uint64_t kMostRows = 4'000'000'000;  ///< So that 32 bits number the words.

  uint8_t bits = 0;  ///< 0 for an array that is not packed.
  bool framed = false;

  bool operator==(const BitPacking&) const = default;
  constexpr explicit operator bool() const { return bits != 0; }

  constexpr uint32_t headerBytes() const { return framed ? 8 : 0; }
  constexpr uint32_t blockBytes() const { return headerBytes() + kBlockRows / 8 * bits; }
  /// Where the block of a row begins.
  constexpr uint64_t blockOffset(uint64_t row) const { return row / kBlockRows * blockBytes(); }
  constexpr uint64_t bytesFor(uint64_t rows) const { return blockOffset(rows + kBlockRows - 1); }
  constexpr uint32_t mask() const { return UINT32_MAX >> (32 - bits); }

  uint64_t at(const void* array, uint64_t row) const {
    const auto* const block = static_cast<const uint32_t*>(array) + blockOffset(row) / 4;
    const uint32_t bit = 8 * headerBytes() + static_cast<uint32_t>(row % kBlockRows) * bits;
    const auto pairAt = [&](uint32_t word) {
      return uint64_t{block[word + 1]} << 32 | block[word];
    };
    return (framed ? pairAt(0) : 0) + (pairAt(bit / 32) >> bit % 32 & mask());
  }
};

}  // namespace kiln
