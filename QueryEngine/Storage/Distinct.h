#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "QueryEngine/Storage/LoadContext.h"
#include "QueryEngine/Storage/Segment.h"

// Counts of distinct values other than NULL. NaN equals NaN here, and -0.0 equals 0.0.

namespace kiln {

/// A bitmap with more bits than this for each row is larger than a list of the rows' hashes.
inline constexpr uint64_t kMaxBitsPerRow = 64;

/// The largest bitmap that is worth an exact count for every column: it stays in cache.
constexpr uint64_t bitsToCountWhileLoading(uint64_t rows) {
  return std::min(uint64_t{1} << 22, 4096 * rows);
}

/// From a sketch of `SketchEntry`s over `most` values.
double estimateFromRanks(std::span<const uint8_t> ranks, uint64_t most);

/// An estimate to about one percent, over flat strings or over one segment of numbers.
double estimateDistinct(std::span<const Segment* const> segments, const LoadContext& workers);

/// The exact count, if these integers or codes have no NULL and never decrease.
std::optional<uint64_t> countIfSorted(const Segment& segment, const LoadContext& workers);

/// What is stored for a segment's integers.
struct DenseKeys {
  uint64_t lowest;
  uint64_t possible;
};
/// Nothing unless these are integers that a bitmap of `maxBits` can cover.
std::optional<DenseKeys> denseKeysOf(const Segment& segment, uint64_t maxBits);

/// The exact count, if they are.
std::optional<uint64_t> countIfDense(const Segment& segment, uint64_t maxBits,
                                     const LoadContext& workers);

/// Whether no value repeats, if a column's statistics tell.
std::optional<bool> uniqueByCount(const Type& type, const Segment& whole, bool distinctIsExact);

/// Whether no two numbers or flat strings have the same 64-bit hash, which proves them distinct.
bool hashesDiffer(const Segment& segment, const LoadContext& workers);

}  // namespace kiln
