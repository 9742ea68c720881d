// Division and float conversion of 128-bit integers. The backend turns those instructions into
// calls of these functions, so none of them may be used here. Each has an inlined path for values
// that fit 64 bits.

#include <stdint.h>

namespace {

using Signed = __int128;
using Unsigned = unsigned __int128;
/// Low word first. Both targets return this in registers, with the same type in the IR.
using Words = uint64_t __attribute__((vector_size(16)));

Unsigned fromWords(uint64_t low, uint64_t high) { return static_cast<Unsigned>(high) << 64 | low; }
Unsigned fromWords(Words words) { return fromWords(words[0], words[1]); }
uint64_t lowWord(Unsigned value) { return static_cast<uint64_t>(value); }
uint64_t highWord(Unsigned value) { return static_cast<uint64_t>(value >> 64); }
Words toWords(Unsigned value) { return Words{lowWord(value), highWord(value)}; }

bool isNegative(uint64_t high) { return static_cast<int64_t>(high) < 0; }
Unsigned negateIf(bool condition, Unsigned value) { return condition ? -value : value; }
Unsigned magnitude(uint64_t low, uint64_t high) {
  return negateIf(isNegative(high), fromWords(low, high));
}

/// One step of long division in base 2^32. `divisor` has its top bit set, and exceeds `rest`.
uint64_t nextQuotientDigit(uint64_t& rest, uint32_t digit, uint64_t divisor) {
  const Unsigned dividend = static_cast<Unsigned>(rest) << 32 | digit;
  uint64_t guess = rest / (divisor >> 32);  // Never too small, and a few too large at most.
  while (static_cast<Unsigned>(guess) * divisor > dividend) --guess;
  rest = lowWord(dividend) - guess * divisor;
  return guess;
}

/// The quotient must fit 64 bits.
uint64_t divideByWord(Unsigned dividend, uint64_t divisor) {
  const int shift = __builtin_clzll(divisor);
  dividend <<= shift;
  divisor <<= shift;
  uint64_t rest = highWord(dividend);
  const uint64_t upper = nextQuotientDigit(rest, lowWord(dividend) >> 32, divisor);
  return upper << 32 | nextQuotientDigit(rest, static_cast<uint32_t>(dividend), divisor);
}

[[gnu::noinline]] Words divideSlowly(uint64_t aLow, uint64_t aHigh, uint64_t bLow, uint64_t bHigh) {
  if (bHigh == 0) return Words{divideByWord(fromWords(aLow, aHigh % bLow), bLow), aHigh / bLow};

  // Dividing by the divisor's top 64 bits gives the quotient, or one more.
  const Unsigned a = fromWords(aLow, aHigh);
  const Unsigned b = fromWords(bLow, bHigh);
  const int shift = __builtin_clzll(bHigh);
  uint64_t quotient = divideByWord(a >> 1, highWord(b << shift)) >> (63 - shift);
  if (quotient != 0) --quotient;
  if (a - quotient * b >= b) ++quotient;
  return Words{quotient, 0};
}

[[gnu::always_inline]] inline Unsigned divide(Unsigned a, Unsigned b) {
  if (highWord(a | b) == 0) [[likely]] {
    return lowWord(a) / lowWord(b);
  }
  return fromWords(divideSlowly(lowWord(a), highWord(a), lowWord(b), highWord(b)));
}

[[gnu::always_inline]] inline Unsigned remainder(Unsigned a, Unsigned b) {
  if (highWord(a | b) == 0) [[likely]] {
    return lowWord(a) % lowWord(b);
  }
  return a - b * fromWords(divideSlowly(lowWord(a), highWord(a), lowWord(b), highWord(b)));
}

/// Rounds once: the bits that do not fit a word are folded into its lowest, where they break a tie.
template <typename Float>
[[gnu::always_inline]] inline Float toFloat(Unsigned value) {
  if (highWord(value) == 0) [[likely]] {
    return static_cast<Float>(lowWord(value));
  }
  const int shift = __builtin_clzll(highWord(value));
  const Unsigned aligned = value << shift;
  const auto rounded = static_cast<Float>(highWord(aligned) | (lowWord(aligned) != 0 ? 1 : 0));
  return rounded * static_cast<Float>(uint64_t{1} << (63 - shift)) * 2;
}

template <typename Float>
[[gnu::always_inline]] inline Float signedToFloat(uint64_t low, uint64_t high) {
  const auto size = toFloat<Float>(magnitude(low, high));
  return isNegative(high) ? -size : size;
}

/// Two words of a long division. `rest` comes from the words before, and goes to those after.
[[gnu::always_inline]] inline Unsigned divideOn(uint64_t& rest, Unsigned digits, uint64_t divisor) {
#pragma nounroll
  for (int i = 0; i < 2; ++i) {
    const uint64_t word = divideByWord(fromWords(highWord(digits), rest), divisor);
    rest = highWord(digits) - word * divisor;
    digits = digits << 64 | word;
  }
  return digits;
}

/// `number / divisor / 2^shift`, where `number` has its top bit set and `divisor` is below 2^55:
/// 56 or 57 bits, of which the last is set if any were cut off. Two estimates in doubles, each a
/// little too small, take a fraction of the time of a long division.
[[gnu::always_inline]] inline uint64_t leadingQuotient(Unsigned number, uint64_t divisor,
                                                       int& shift) {
  const auto real = [](uint64_t word) { return static_cast<double>(static_cast<int64_t>(word)); };
  const int zeros = __builtin_clzll(divisor);
  shift = zeros + 8;
  const int64_t most =
      static_cast<int64_t>(real(highWord(number) >> 1) / real(divisor << (zeros - 1)) * 0x1p56) -
      64;
  uint64_t rest = lowWord(number >> shift) - most * divisor;
  const auto more = static_cast<int64_t>(real(rest) / real(divisor) - 0.5);
  rest -= more * divisor;
  const bool isCut = (rest != 0 && rest != divisor) || number << (128 - shift) != 0;
  return (most + more + (rest >= divisor ? 1 : 0)) | (isCut ? 1 : 0);
}

}  // namespace

extern "C" {

/// The double nearest to a signed number over `count * 10^scale`. Neither is 0.
[[gnu::noinline]] double kiln_rounded_quotient(uint64_t low, uint64_t high, uint64_t count,
                                               int32_t scale) {
  // The quotient is (upper + lower / 2^128) * 2^exponent, and more if a remainder was `lost`.
  Unsigned upper = magnitude(low, high);
  Unsigned lower = 0;
  uint64_t lost = 0;
  const int zeros = highWord(upper) != 0 ? __builtin_clzll(highWord(upper))
                                         : 64 + __builtin_clzll(lowWord(upper));
  upper <<= zeros;
  int exponent = -zeros - scale;
  for (uint64_t divisor = count; divisor > 1 || scale > 0; divisor = 1) {
    for (; scale > 0 && divisor <= UINT64_MAX / 5; --scale) divisor *= 5;
    if (divisor >> 55 == 0 && upper >> 127 != 0) {
      int shift = 0;
      upper = leadingQuotient(upper, divisor, shift);
      exponent += shift;
    } else {
      uint64_t rest = 0;
      upper = divideOn(rest, upper, divisor);
      lower = divideOn(rest, lower, divisor);
      lost |= rest;
    }
  }
  for (; upper >> 55 == 0; lower <<= 32, exponent -= 32) upper = upper << 32 | lower >> 96;
  const double size = toFloat<double>(upper | ((lower | lost) != 0 ? 1 : 0)) *
                      __builtin_bit_cast(double, static_cast<uint64_t>(1023 + exponent) << 52);
  return isNegative(high) ? -size : size;
}

Words kiln_udiv_i128(uint64_t aLow, uint64_t aHigh, uint64_t bLow, uint64_t bHigh) {
  return toWords(divide(fromWords(aLow, aHigh), fromWords(bLow, bHigh)));
}

Words kiln_urem_i128(uint64_t aLow, uint64_t aHigh, uint64_t bLow, uint64_t bHigh) {
  return toWords(remainder(fromWords(aLow, aHigh), fromWords(bLow, bHigh)));
}

Words kiln_sdiv_i128(uint64_t aLow, uint64_t aHigh, uint64_t bLow, uint64_t bHigh) {
  const Unsigned size = divide(magnitude(aLow, aHigh), magnitude(bLow, bHigh));
  return toWords(negateIf(isNegative(aHigh ^ bHigh), size));
}

Words kiln_srem_i128(uint64_t aLow, uint64_t aHigh, uint64_t bLow, uint64_t bHigh) {
  const Unsigned size = remainder(magnitude(aLow, aHigh), magnitude(bLow, bHigh));
  return toWords(negateIf(isNegative(aHigh), size));
}

double kiln_uitofp_f64(uint64_t low, uint64_t high) {
  return toFloat<double>(fromWords(low, high));
}
float kiln_uitofp_f32(uint64_t low, uint64_t high) { return toFloat<float>(fromWords(low, high)); }
double kiln_sitofp_f64(uint64_t low, uint64_t high) { return signedToFloat<double>(low, high); }
float kiln_sitofp_f32(uint64_t low, uint64_t high) { return signedToFloat<float>(low, high); }

/// Serves signed and unsigned results. One that does not fit is arbitrary.
Words kiln_fptoi_i128(double value) {
  if (__builtin_fabs(value) < 0x1p63) [[likely]] {
    return toWords(static_cast<Signed>(static_cast<int64_t>(value)));
  }
  constexpr int kFractionBits = 52;
  constexpr int kExponentBias = 1023;
  constexpr uint64_t kLeadingOne = uint64_t{1} << kFractionBits;
  const auto bits = __builtin_bit_cast(uint64_t, value);
  const Unsigned significand = kLeadingOne | (bits & (kLeadingOne - 1));
  const uint64_t shift = ((bits >> kFractionBits) - kExponentBias - kFractionBits) % 128;
  return toWords(negateIf(isNegative(bits), significand << shift));
}

}  // extern "C"
