#pragma once

#include "Bytes.h"

// Substring search for one GPU thread. A first loop only notes which aligned words may be part of
// a match, and a second checks those, so the threads of a warp stay together in each.

namespace kiln::runtime {

struct Needle {
  const Byte* bytes;
  int32_t size;
  uint64_t head;  ///< The first 8 bytes, with zeros after the end.
};

/// The 4 bytes that start `bytes` (0 to 3) into `low` and go on in `high`: one instruction.
inline uint32_t window(uint32_t low, uint32_t high, uint32_t bytes) {
  return static_cast<uint32_t>((uint64_t{high} << 32 | low) >> (8 * bytes & 31));
}

/// A match of 7 bytes or more holds a whole aligned word, 0 to 3 bytes after its start.
class LongFilter {
 public:
  explicit LongFilter(const Needle& needle) : head_(needle.head) {}

  /// How far before a word that passes its first possible match starts.
  static int32_t lead() { return 3; }

  bool passes(uint32_t word) const {
    const auto is = [&](int shift) {
      return static_cast<int>(word == static_cast<uint32_t>(head_ >> shift));
    };
    return (is(0) | is(8) | is(16) | is(24)) != 0;
  }

 private:
  uint64_t head_;
};

/// Passes a word in which the first four bytes of the needle end.
class MediumFilter {
 public:
  explicit MediumFilter(const Needle& needle) : head_(static_cast<uint32_t>(needle.head)) {}

  static int32_t lead() { return 3; }

  /// Takes the words in order.
  bool passes(uint32_t word) {
    const auto is = [&](uint32_t bytes) {
      return static_cast<int>(window(previous_, word, bytes) == head_);
    };
    const int any = is(1) | is(2) | is(3) | static_cast<int>(word == head_);
    previous_ = word;
    return any != 0;
  }

 private:
  uint32_t head_;
  uint32_t previous_ = 0;
};

/// Passes a word in which the first three bytes of the needle end, or all of a shorter one.
class ShortFilter {
 public:
  explicit ShortFilter(const Needle& needle)
      : lead_(needle.size < 3 ? needle.size - 1 : 2),
        bytes_(static_cast<uint32_t>(needle.head) << (8 * (2 - lead_))) {}

  int32_t lead() const { return lead_; }

  /// Takes the words in order.
  bool passes(uint32_t word) {
    const uint64_t both = uint64_t{word} << 32 | previous_;
    previous_ = word;
    const uint32_t differences =
        (word ^ spread(2)) |
        ((static_cast<uint32_t>(both >> 24) ^ spread(1)) & (lead_ >= 1 ? ~0U : 0)) |
        ((static_cast<uint32_t>(both >> 16) ^ spread(0)) & (lead_ >= 2 ? ~0U : 0));
    return ((differences - 0x0101'0101) & ~differences & 0x8080'8080) != 0;
  }

 private:
  uint32_t spread(int position) const { return (bytes_ >> (8 * position) & 0xFF) * 0x0101'0101; }

  int32_t lead_;
  uint32_t bytes_;
  uint32_t previous_ = 0;
};

/// 0 or 1, in a way that keeps LLVM from turning one chain of comparisons into a select for each.
inline uint32_t asBit(bool condition) {
  uint32_t bit = condition ? 1 : 0;
  asm("" : "+r"(bit));
  return bit;
}

/// The first match among the four offsets from `first` on, up to `lastStart`; or -1.
template <bool kIsBrief>
inline int32_t firstMatchNear(const Byte* text, int32_t first, int32_t lastStart,
                              const Needle& needle) {
  const uint32_t skew = misalignment(text + first, 4);
  const auto word = [&](int32_t at) { return loadAligned<uint32_t>(text + first - skew + at); };
  const uint32_t a = window(word(0), word(4), skew);
  const uint32_t b = window(word(4), word(8), skew);
  const uint32_t c = window(word(8), word(12), skew);
  const uint64_t mask = firstBytes(needle.size);
  uint32_t heads = 0;
#pragma unroll
  for (uint32_t k = 0; k < 4; ++k) {
    const auto differences = [&](uint32_t bytes, int shift) {
      return (bytes ^ static_cast<uint32_t>(needle.head >> shift)) &
             static_cast<uint32_t>(mask >> shift);
    };
    heads += asBit((differences(window(a, b, k), 0) | differences(window(b, c, k), 32)) == 0) << k;
  }
#pragma nounroll
  for (; heads != 0; heads &= heads - 1) {
    const int32_t start = first + __builtin_ctz(heads);
    if (start > lastStart) break;
    if (kIsBrief || needle.size <= 8 ||
        equalBytes(text + start + 8, needle.bytes + 8, needle.size - 8))
      return start;
  }
  return -1;
}

/// The offset of the first match of a needle that is not empty, or -1.
/// @tparam kIsBrief  The sizes are within Search.h's limits, which saves two loops and their
/// registers.
template <typename Filter, bool kIsBrief = false>
int32_t findByWords(const Byte* text, int32_t size, const Needle& needle) {
  using Chunk = uint32_t __attribute__((vector_size(16)));
  const int32_t lastStart = size - needle.size;
  if (lastStart < 0) return -1;
  Filter filter(needle);
  const uint32_t skew = misalignment(text, 16);
  const uint32_t lastByte = skew + static_cast<uint32_t>(lastStart + filter.lead());
#pragma nounroll
  for (uint32_t block = 0; block <= lastByte; block += 128) {
    const uint32_t span = lastByte - block < 127 ? lastByte - block : 127;
    const Byte* chunks = text - skew + block;
    uint32_t candidates = 0;
#pragma nounroll
    for (uint32_t at = 0; at <= span; at += 32) {
      const Chunk both[] = {loadAligned<Chunk>(chunks + at), loadAligned<Chunk>(chunks + at + 16)};
      uint32_t passed = 0;
#pragma unroll
      for (uint32_t i = 0; i < 8; ++i) passed += asBit(filter.passes(both[i / 4][i % 4])) << i;
      candidates |= passed << at / 4;
    }
    // The other words belong to neighbouring strings.
    candidates &= ((2U << span / 4) - 1) & (block == 0 ? ~0U << skew / 4 : ~0U);
#pragma nounroll
    for (; candidates != 0; candidates &= candidates - 1) {
      const auto word = static_cast<int32_t>(block - skew + 4 * __builtin_ctz(candidates));
      const int32_t first = word > filter.lead() ? word - filter.lead() : 0;
      const int32_t start = firstMatchNear<kIsBrief>(text, first, lastStart, needle);
      if (start >= 0) return start;
    }
    if (kIsBrief) break;
  }
  return -1;
}

}  // namespace kiln::runtime
