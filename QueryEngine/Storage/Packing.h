#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "QueryEngine/Storage/Facts.h"
#include "Shared/Int128.h"

// The inner loops of storage: narrow integers and bitmaps.

namespace kiln {

/// Values that are worked on at a time, so that they stay in the first-level cache.
inline constexpr size_t kBlockRows = 1024;

/// Element `index` of an array that need not be aligned.
template <typename Value>
Value loadAt(const void* array, size_t index = 0) {
  Value value;
  std::memcpy(&value, static_cast<const char*>(array) + index * sizeof(Value), sizeof(Value));
  return value;
}

#ifdef __x86_64__
template <typename Loop>
[[gnu::target("avx2,bmi,bmi2,lzcnt"), gnu::flatten]] auto runWithAvx2(const Loop& loop) {
  return loop();
}
#endif

/// Runs `loop` compiled for the host's vector instructions, which the build may not assume.
template <typename Loop>
auto vectorized(const Loop& loop) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return runWithAvx2(loop);
#endif
  return loop();
}

/// Calls `visit` with an unsigned integer of `width` bytes, which is at most 8.
template <typename Visit>
auto visitWidth(int width, const Visit& visit) {
  if (width == 1) return visit(uint8_t{});
  if (width == 2) return visit(uint16_t{});
  if (width == 4) return visit(uint32_t{});
  return visit(uint64_t{});
}

/// The fewest of 1, 2, 4, 8 and 16 bytes that hold `max`.
constexpr int widthFor(UInt128 max) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(bitWidth(max) + 7) / 8));
}

/// Stores (value - base) / step in `width` bytes each. The subtraction wraps; `step` must divide.
void pack(std::span<const uint64_t> values, uint64_t base, uint64_t step, int width, void* to);

/// Sets each value to base + step * stored, modulo 2^64.
void unpack(const void* from, int width, uint64_t base, uint64_t step, std::span<uint64_t> values);

/// The greatest common divisor of every value - base; 0 if they all are 0.
uint64_t commonDivisor(std::span<const uint64_t> values, uint64_t base);

constexpr size_t wordsForBits(uint64_t bits) { return (bits + 63) / 64; }

inline bool testBit(const void* bitmap, uint64_t bit) {
  return ((loadAt<uint8_t>(bitmap, bit / 8) >> (bit % 8)) & 1) != 0;
}

/// `count` bits from `first` on, with 1 <= count <= 64. It reads no byte that holds none of them.
uint64_t loadBits(const void* bitmap, uint64_t first, unsigned count);

/// ORs `count` bits into `to`; a null `from` stands for all ones. Threads may share a word of `to`.
void orBits(uint64_t* to, uint64_t toBit, const void* from, uint64_t fromBit, uint64_t count);

/// Calls `visit(i)` for each i in [0, count) where bit `first + i` is clear.
template <typename Visit>
void forEachClearBit(const void* bitmap, uint64_t first, uint64_t count, const Visit& visit) {
  for (uint64_t done = 0; done < count; done += 64) {
    const auto size = static_cast<unsigned>(std::min<uint64_t>(64, count - done));
    uint64_t clear = ~loadBits(bitmap, first + done, size) & (~uint64_t{0} >> (64 - size));
    for (; clear != 0; clear &= clear - 1) visit(done + std::countr_zero(clear));
  }
}

/// Puts a real value beneath each NULL, so that later loops need not know about them. At least one
/// of the `count` rows, whose validity starts at bit `first`, is valid.
template <typename Value>
void coverNulls(const void* validity, uint64_t first, size_t count, void* values) {
  size_t valid = 0;
  while (!testBit(validity, first + valid)) ++valid;
  const auto cover = loadAt<Value>(values, valid);
  forEachClearBit(validity, first, count, [&](size_t row) {
    std::memcpy(static_cast<char*>(values) + row * sizeof(Value), &cover, sizeof(Value));
  });
}

/// `count` is at least 1.
template <typename Integer>
Range rangeOf(const void* values, size_t count) {
  return vectorized([=] {
    auto min = loadAt<Integer>(values);
    Integer max = min;
    for (size_t i = 0; i < count; ++i) {
      const auto value = loadAt<Integer>(values, i);
      min = value < min ? value : min;
      max = value > max ? value : max;
    }
    return Range{min, max};
  });
}

}  // namespace kiln
