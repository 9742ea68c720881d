#pragma once

#include "QueryEngine/Device/Sort/Keys.h"

// What the host and the GPU's sorting kernels agree on. Each kernel takes one `Step` by value, and
// works with any number of blocks unless it says otherwise.

namespace kiln::sorting {

inline constexpr uint32_t kItemsPerThread = 4;

/// kilnMeasureShared: lowers `Keys::sharedBytes` to its value, or to `kMostSharedBytes`.
inline constexpr uint32_t kMeasureThreads = 256;
inline constexpr uint32_t kMostSharedBytes = 128;

/// kilnSortTiles: sorts the rows into runs of one tile each, in `to`.
inline constexpr uint32_t kSortThreads = 1024;
inline constexpr uint32_t kSortTile = kSortThreads * kItemsPerThread;

/// kilnMergeRuns: merges each two runs of `from` into one. A run is cut off at `limit` items.
inline constexpr uint32_t kMergeThreads = 256;
inline constexpr uint32_t kMergeTile = kMergeThreads * kItemsPerThread;

/// kilnSelectFirst: each block takes an even share of `from`, or of the rows if that is null, and
/// writes its first `limit` items to `to`. The blocks' outputs interleave, so the best come first.
/// A share has at least `limit` items.
inline constexpr uint32_t kSelectThreads = 512;
inline constexpr uint32_t kMaxSelected = 512;

/// A radix sort's item is one word: a row's number in the lowest `rowBits`, and above it as much of
/// its key as fits.
///
/// kilnLoadWords: sets the words of `to` to the keys' bits from `bit` up, and adds those that
/// differ between rows to `differing`. The rows are those of `from`'s words, which are also `to`'s,
/// or if that is null are numbered.
///
/// kilnCountDigits, kilnScanCounts and kilnScatterDigits: one stable pass over the `digitBits` at
/// `bit`, into the words of `to`, or if that has none its rows. The first and last run as `shares`
/// blocks. `counts` has `shares` entries for each digit, and then each digit's total.
inline constexpr uint32_t kDigitBits = 8;
inline constexpr uint32_t kDigits = 1 << kDigitBits;
inline constexpr uint32_t kRadixThreads = kDigits;
inline constexpr uint32_t kRadixItemsPerThread = 16;
inline constexpr uint32_t kRadixTile = kRadixThreads * kRadixItemsPerThread;

struct ItemArray {
  uint64_t* words;  ///< Null where only the rows are wanted.
  uint32_t* rows;

  KILN_HOST_DEVICE Item get(uint32_t index) const { return {words[index], rows[index]}; }
  KILN_HOST_DEVICE void set(uint32_t index, const Item& item) const {
    if (words != nullptr) words[index] = item.word;
    rows[index] = item.row;
  }
};

struct Step {
  Keys keys;
  ItemArray from;
  ItemArray to;
  uint32_t* counts;
  uint64_t* differing;
  uint64_t runLength;
  uint32_t count;  ///< Of the items, or rows, that go in.
  uint32_t limit;
  uint32_t shares;
  int32_t bit;
  uint32_t digitBits;
  uint32_t rowBits;
};

}  // namespace kiln::sorting
