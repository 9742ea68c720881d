#pragma once

#include <stdint.h>

// Floats are read and written with a table of powers of ten. It has the first 128 bits of each,
// rounded up, as two words of which the low one comes first.

namespace kiln::runtime {

/// The exponents in that table.
inline constexpr int32_t kLeastPowerOfTen = -292;
inline constexpr int32_t kGreatestPowerOfTen = 324;

/// How `kiln_write_float` writes: as a DOUBLE or a FLOAT is cast to text, or as a number in JSON.
enum FloatStyle : uint8_t { kAsDouble, kAsFloat, kAsJson };

extern "C" uint8_t* kiln_write_float(uint8_t* to, double value, int32_t style,
                                     const uint64_t* powers);
extern "C" int32_t kiln_parse_float(const uint8_t* text, int32_t size, int32_t isSingle,
                                    const uint64_t* powers, double* result);

/// As in -1.2345678901234567e-308.
inline constexpr int32_t kMaxFloatBytes = 24;

/// The exponent of the first bit of 10^`exponent`.
inline int32_t leadingBitOfPowerOfTen(int32_t exponent) { return (exponent * 1'741'647) >> 19; }

/// The high 128 bits of `factor` times the table's entry for `exponent`.
inline unsigned __int128 timesPowerOfTen(uint64_t factor, int32_t exponent,
                                         const uint64_t* powers) {
  const uint64_t* power = powers + 2 * (exponent - kLeastPowerOfTen);
  const unsigned __int128 wide = factor;
  return wide * power[1] + (wide * power[0] >> 64);
}

}  // namespace kiln::runtime
