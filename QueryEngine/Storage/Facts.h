#pragma once

#include <cstdint>

// The arithmetic behind a column's statistics and index, for the host's code and for kernels.

namespace kiln {

/// 2^64 over the golden ratio: a product with it has well-mixed high bits.
inline constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

/// One-to-one, so that numbers of up to 64 bits never collide.
constexpr uint64_t mixKey(uint64_t key) {
  key = (key ^ (key >> 32)) * kGoldenRatio;
  key = (key ^ (key >> 29)) * kGoldenRatio;
  return (key ^ (key >> 32)) * kGoldenRatio;
}

/// The same for all NaNs, and for both zeros.
constexpr uint64_t floatingKey(double value) {
  return __builtin_bit_cast(uint64_t, __builtin_isnan(value) ? __builtin_nan("") : value + 0.0);
}

/// Turns the bits of floating values into signed integers of the same order, and back.
template <typename Bits>
constexpr Bits orderBits(Bits bits) {
  return bits < 0 ? bits ^ static_cast<Bits>(INT64_MAX >> (64 - 8 * sizeof(Bits))) : bits;
}

/// What a key adds to a HyperLogLog sketch, which keeps the highest rank of each slot.
struct SketchEntry {
  static constexpr int kSlotBits = 14;
  static constexpr uint32_t kSlots = 1 << kSlotBits;

  constexpr explicit SketchEntry(uint64_t key)
      : slot(static_cast<uint32_t>(mixKey(key) >> (64 - kSlotBits))),
        rank(static_cast<uint8_t>(__builtin_clzll(mixKey(key) << kSlotBits | 1) + 1)) {}

  uint32_t slot;
  uint8_t rank;
};

/// Divides multiples of a number, and recognises them, with one multiplication.
struct ExactDivisor {
  constexpr explicit ExactDivisor(uint64_t divisor)
      : shift(__builtin_ctzll(divisor)), inverse(divisor >> shift), limit(UINT64_MAX / divisor) {
    // Each of Newton's steps doubles the bits that are right, from three.
    for (int i = 0; i < 5; ++i) inverse *= 2 - (divisor >> shift) * inverse;
  }

  constexpr bool divides(uint64_t value) const {
    return __builtin_rotateright64(value * inverse, shift) <= limit;
  }
  constexpr uint64_t divide(uint64_t multiple) const { return (multiple >> shift) * inverse; }

  int shift;
  uint64_t inverse;  ///< Of the odd part, modulo 2^64.
  uint64_t limit;
};

/// Writes the words [begin, end) of a rank index (see `Column::rankIndexOn`) over ascending keys.
template <typename KeyAt>
constexpr void fillRankIndex(const KeyAt& keyAt, uint64_t rows, uint64_t* words, uint64_t begin,
                             uint64_t end) {
  uint64_t row = 0;
  for (uint64_t last = rows; row < last;) {
    const uint64_t middle = (row + last) / 2;
    keyAt(middle) < 32 * begin ? row = middle + 1 : last = middle;
  }
  for (uint64_t i = begin; i < end; ++i) {
    uint64_t word = row << 32;
    for (; row < rows && keyAt(row) / 32 == i; ++row) word |= uint64_t{1} << (keyAt(row) % 32);
    words[i] = word;
  }
}

}  // namespace kiln
