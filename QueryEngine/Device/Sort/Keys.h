#pragma once

#include <stdint.h>

// The order of rows, written once for the host and for the GPU.

#ifdef __CUDA__
#include "kiln/device/Stop.cuh"
#define KILN_HOST_DEVICE __attribute__((host, device))
#else
#include "Shared/StopToken.h"
#define KILN_HOST_DEVICE
#endif

namespace kiln::sorting {

/// Ends a long comparison once the query is stopped. On a GPU its result is then arbitrary.
struct Stop {
  const void* source;  ///< The control block on a GPU, and else the `StopToken`.

  KILN_HOST_DEVICE bool isRequested() const {
#ifdef __CUDA__
    return device::shouldStop(static_cast<device::Control*>(const_cast<void*>(source)));
#else
    const auto* token = static_cast<const StopToken*>(source);
    if (token->requested()) token->check();
    return false;
#endif
  }
};

/// How much a comparison reads between polls.
inline constexpr uint32_t kWordsPerPoll = 16;

/// A string's first 8 bytes as a big-endian word, padded with zeros. It reads only aligned words
/// that hold some of the string.
KILN_HOST_DEVICE inline uint64_t leadingBytes(uint64_t address, uint32_t length) {
  if (length == 0) return 0;
  const uint32_t wanted = length < 8 ? length : 8;
  const uint32_t skipped = address % 8;
  const auto* words = reinterpret_cast<const uint64_t*>(address - skipped);
  uint64_t bytes = words[0] >> (8 * skipped);
  if (skipped + wanted > 8) bytes |= words[1] << (64 - 8 * skipped);
  return __builtin_bswap64(bytes) & ~uint64_t{0} << (64 - 8 * wanted);
}

/// A `SortColumn`, and its place in the number that `Keys` describes.
struct Key {
  const uint64_t* values;
  const uint32_t* lengths;  ///< Null for words.
  int32_t lowestBit;
  int16_t bits;
  int16_t descending;

  /// The word, or one that orders strings by their first bytes after those that all share.
  KILN_HOST_DEVICE uint64_t word(uint32_t row, uint32_t shared = 0) const {
    if (lengths == nullptr) return values[row];
    const uint64_t bytes =
        lengths[row] == 0 ? 0 : leadingBytes(values[row] + shared, lengths[row] - shared);
    return descending != 0 ? ~bytes : bytes;
  }

  /// Negative if row `a` comes first, and 0 for a tie.
  KILN_HOST_DEVICE int compare(uint32_t a, uint32_t b, Stop stop) const {
    if (lengths == nullptr) return compareWords(values[a], values[b]);
    const int order = compareStrings(values[a], lengths[a], values[b], lengths[b], stop);
    return descending != 0 ? -order : order;
  }

 private:
  KILN_HOST_DEVICE static int compareWords(uint64_t a, uint64_t b) {
    if (a == b) return 0;
    return a < b ? -1 : 1;
  }

  KILN_HOST_DEVICE static int compareStrings(uint64_t a, uint32_t aLength, uint64_t b,
                                             uint32_t bLength, Stop stop) {
    const uint32_t common = aLength < bLength ? aLength : bLength;
    for (uint64_t done = 0; a != b && done < common; done += 8) {
      const auto rest = static_cast<uint32_t>(common - done);
      const int order = compareWords(leadingBytes(a + done, rest), leadingBytes(b + done, rest));
      if (order != 0) return order;
      if ((done / 8 + 1) % kWordsPerPoll == 0 && stop.isRequested()) break;
    }
    return compareWords(aLength, bLength);
  }
};

/// A row being sorted, with enough of its keys to decide most comparisons.
struct Item {
  uint64_t word;
  uint32_t row;
};

/// The `word`s of the keys up to the first string, side by side, make one long number. Its top 64
/// bits are a row's prefix. Rows with equal prefixes are compared key by key and then by row
/// number, so no two rows tie and every way of sorting is stable.
struct Keys {
  static constexpr uint32_t kInlined = 8;

  Key inlined[kInlined];
  const Key* others;  ///< In device memory.
  uint32_t count;
  uint32_t countInNumber;
  uint32_t countInPrefix;  ///< The keys that a prefix holds entirely.
  int32_t numberBits;
  /// If given: how many bytes all of the number's strings begin with, but for the empty ones.
  uint32_t* sharedBytes;
  Stop stop;

  KILN_HOST_DEVICE Key operator[](uint32_t index) const {
    if (index < kInlined) return inlined[index];
    return others[index - kInlined];
  }

  /// 64 bits of the row's number, from `lowestBit` up.
  KILN_HOST_DEVICE uint64_t bitsFrom(int32_t lowestBit, uint32_t row) const {
    uint64_t bits = 0;
    for (uint32_t index = 0; index < countInNumber; ++index) {
      const Key key = (*this)[index];
      const int32_t shift = key.lowestBit - lowestBit;
      if (shift >= 64) continue;
      if (shift + key.bits <= 0) break;
      const uint64_t word = key.word(row, sharedBytes != nullptr ? *sharedBytes : 0);
      bits |= shift >= 0 ? word << shift : word >> -shift;
    }
    return bits;
  }

  KILN_HOST_DEVICE bool prefixDecides() const { return countInPrefix == count; }
  KILN_HOST_DEVICE int32_t lowestPrefixBit() const { return numberBits > 64 ? numberBits - 64 : 0; }
  KILN_HOST_DEVICE Item item(uint32_t row) const { return {bitsFrom(lowestPrefixBit(), row), row}; }

  KILN_HOST_DEVICE bool less(const Item& a, const Item& b) const {
    if (a.word != b.word) return a.word < b.word;
    return prefixDecides() ? a.row < b.row : lessAfterPrefix(a.row, b.row);
  }

 private:
  [[gnu::noinline]] KILN_HOST_DEVICE bool lessAfterPrefix(uint32_t a, uint32_t b) const {
    for (uint32_t index = countInPrefix; index < count; ++index) {
      if (const int order = (*this)[index].compare(a, b, stop); order != 0) return order < 0;
      if ((index + 1) % kWordsPerPoll == 0 && stop.isRequested()) break;
    }
    return a < b;
  }
};

}  // namespace kiln::sorting
