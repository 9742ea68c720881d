#pragma once

// How numbers are stored and when two agree, for the host and for Probes.cu alike.

namespace kiln::bench {

struct ElementFormat {
  using Bits = unsigned long long;

  unsigned bytes;
  unsigned exponentBits;  ///< 0 for an integer.

  constexpr unsigned fractionBits() const { return 8 * bytes - 1 - exponentBits; }
  constexpr int bias() const { return (1 << (exponentBits - 1)) - 1; }
  constexpr Bits signBit() const { return Bits{1} << (8 * bytes - 1); }
  /// E4M3 spends that exponent on more numbers, and has one NaN.
  constexpr bool hasInfinity() const { return exponentBits != 4; }
  /// The magnitude after that of the largest number.
  constexpr Bits beyondFinite() const {
    return signBit() - (Bits{1} << (hasInfinity() ? fractionBits() : 0));
  }

  constexpr Bits load(const void* array, Bits index) const {
    if (bytes == 1) return static_cast<const unsigned char*>(array)[index];
    if (bytes == 2) return static_cast<const unsigned short*>(array)[index];
    if (bytes == 4) return static_cast<const unsigned*>(array)[index];
    return static_cast<const Bits*>(array)[index];
  }

  /// Of a float.
  constexpr double valueOf(Bits bits) const {
    if (bytes == sizeof(double)) return __builtin_bit_cast(double, bits);
    const Bits magnitude = bits & (signBit() - 1);
    const double sign = magnitude == bits ? 1 : -1;
    if (magnitude >= beyondFinite()) {
      return hasInfinity() && magnitude == beyondFinite() ? sign * __builtin_inf()
                                                          : __builtin_nan("");
    }
    const Bits steps = magnitude >> fractionBits() == 0 ? 0 : (magnitude >> fractionBits()) - 1;
    const Bits exponent = 1023 + steps + 1 - bias() - fractionBits();
    return sign * static_cast<double>(magnitude - (steps << fractionBits())) *
           __builtin_bit_cast(double, exponent << 52);
  }

  constexpr bool agree(Bits actual, Bits expected, double tolerance) const {
    if (actual == expected || exponentBits == 0) return actual == expected;
    const double a = valueOf(actual);
    const double b = valueOf(expected);
    if (__builtin_isnan(b)) return __builtin_isnan(a) != 0;
    const double size = __builtin_fabs(b);
    return size != __builtin_inf() && __builtin_fabs(a - b) <= tolerance * (size > 1 ? size : 1);
  }
};

}  // namespace kiln::bench
