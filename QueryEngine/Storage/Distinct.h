#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "QueryEngine/Storage/LoadContext.h"
#include "QueryEngine/Storage/Segment.h"

// Counts of distinct values other than NULL. NaN equals NaN here, and -0.0 equals 0.0.

namespace kiln {

/// An estimate to about one percent, over flat strings or over one segment of numbers.
double estimateDistinct(std::span<const Segment* const> segments, const LoadContext& workers);

/// The exact count, if these integers or codes have no NULL and never decrease.
std::optional<uint64_t> countIfSorted(const Segment& segment, const LoadContext& workers);

/// The exact count, if these are integers that a bitmap of `maxBits` can cover.
std::optional<uint64_t> countIfDense(const Segment& segment, uint64_t maxBits,
                                     const LoadContext& workers);

/// Whether no two numbers or flat strings have the same 64-bit hash, which proves them distinct.
bool hashesDiffer(const Segment& segment, const LoadContext& workers);

}  // namespace kiln
