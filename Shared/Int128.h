#pragma once

#include <bit>
#include <cstdint>
#include <string>

namespace kiln {

using Int128 = __int128;
using UInt128 = unsigned __int128;

inline constexpr Int128 kInt128Max = static_cast<Int128>(~UInt128{0} >> 1);
inline constexpr Int128 kInt128Min = -kInt128Max - 1;

/// The number of bits that hold every value of [0, value].
constexpr int bitWidth(UInt128 value) {
  const auto high = static_cast<uint64_t>(value >> 64);
  return high != 0 ? 64 + std::bit_width(high) : std::bit_width(static_cast<uint64_t>(value));
}

/// `exponent` is at most 38.
constexpr Int128 powerOfTen(int exponent) {
  Int128 result = 1;
  for (int i = 0; i < exponent; ++i) result *= 10;
  return result;
}

std::string toString(Int128 value);

/// The integers from `min` to `max`, both included.
struct Range {
  Int128 min = 0;
  Int128 max = 0;

  /// `max - min`, which always fits unsigned.
  constexpr UInt128 span() const { return static_cast<UInt128>(max) - static_cast<UInt128>(min); }
  constexpr bool contains(Int128 value) const { return min <= value && value <= max; }
  constexpr bool contains(const Range& other) const { return min <= other.min && other.max <= max; }
  constexpr Range unite(const Range& other) const {
    return {min < other.min ? min : other.min, max > other.max ? max : other.max};
  }
  bool operator==(const Range&) const = default;
};

constexpr UInt128 reverseBytes(UInt128 value) {
  return UInt128{__builtin_bswap64(static_cast<uint64_t>(value))} << 64 |
         __builtin_bswap64(static_cast<uint64_t>(value >> 64));
}

}  // namespace kiln
