#pragma once

namespace kiln::runtime {

/// The 64-bit words, lowest first, of an integer in which any sum of doubles is exact. The first
/// two count positive and negative infinities, a NaN being one of each. The rest is the sum of the
/// finite values in two's complement, in units of the least positive double.
inline constexpr int kFixedPointWords = 36;
inline constexpr int kCountWords = 2;

}  // namespace kiln::runtime
