#include "Bytes.h"
#include "FloatText.h"
#include "QueryEngine/Intrinsics/Scanner.h"

using namespace kiln::runtime;

namespace {

/// `digits` times 10^`exponent`.
struct ShortestDecimal {
  uint64_t digits;
  int32_t exponent;
  bool isClose;  ///< A candidate lay exactly on the edge of what reads back, or two were as near.
};

/// The fewest digits that read back as `significand` * 2^`exponent`, by Giulietti's "Schubfach".
/// @param isUneven  The float below is nearer than the one above.
ShortestDecimal shortest(uint64_t significand, int32_t exponent, bool isUneven,
                         const uint64_t* powers) {
  const int32_t k = (exponent * 1'262'611 - (isUneven ? 524'031 : 0)) >> 22;
  const int32_t shift = exponent + leadingBitOfPowerOfTen(-k) + 1;
  // In quarters of 10^k, and odd unless it is exact.
  const auto scaled = [&](uint64_t quarters) {
    const auto product = timesPowerOfTen(quarters << shift, -k, powers);
    return static_cast<uint64_t>(product >> 64) | (static_cast<uint64_t>(product) > 1 ? 1 : 0);
  };
  const uint64_t value = scaled(4 * significand);
  const uint64_t lowest = scaled(4 * significand - (isUneven ? 1 : 2));
  const uint64_t highest = scaled(4 * significand + 2);
  const uint64_t open = significand & 1;

  const uint64_t tens = value / 40;
  const bool isOnEdge = lowest == 40 * tens || highest == 40 * tens + 40;
  const bool tensBelow = lowest + open <= 40 * tens;
  const bool tensAbove = 40 * tens + 40 <= highest - open;
  if (tens != 0 && tensBelow != tensAbove) return {tens + (tensAbove ? 1 : 0), k + 1, isOnEdge};

  const uint64_t units = value / 4;
  const bool below = lowest + open <= 4 * units;
  const bool above = 4 * units + 4 <= highest - open;
  const bool isTie = value == 4 * units + 2;
  const bool roundsUp = below != above ? above : value > 4 * units + 2 || (isTie && units % 2 != 0);
  return {units + (roundsUp ? 1 : 0), k, isOnEdge || isTie};
}

/// Of the bits of a positive, finite float.
ShortestDecimal shortest(uint64_t bits, int32_t fractionBits, int32_t bias,
                         const uint64_t* powers) {
  const uint64_t hidden = uint64_t{1} << fractionBits;
  const uint64_t fraction = bits & (hidden - 1);
  const auto biased = static_cast<int32_t>(bits >> fractionBits);
  return shortest(biased != 0 ? hidden | fraction : fraction,
                  (biased != 0 ? biased : 1) - bias - fractionBits, fraction == 0 && biased > 1,
                  powers);
}

Byte* writeThree(Byte* to, const char (&text)[4]) {
  for (int i = 0; i < 3; ++i) to[i] = text[i];
  return to + 3;
}

}  // namespace

extern "C" {

/// Writes `value` with at least `fewest` digits, and returns the end. With none, 0 is nothing.
[[gnu::noinline]] Byte* kiln_write_digits(Byte* to, uint64_t value, int32_t fewest) {
  int32_t count = 0;
  for (uint64_t rest = value; rest != 0; rest /= 10) ++count;
  if (count < fewest) count = fewest;
  for (int32_t i = count - 1; i >= 0; --i, value /= 10) to[i] = static_cast<Byte>('0' + value % 10);
  return to + count;
}

/// Writes a point and `digits` digits less the zeros at their end; nothing for 0.
Byte* kiln_write_fraction(Byte* to, uint64_t value, int32_t digits) {
  if (value == 0) return to;
  *to = '.';
  Byte* end = kiln_write_digits(to + 1, value, digits);
  while (end[-1] == '0') --end;
  return end;
}

/// Writes a float in a FloatStyle, and returns the end.
[[gnu::noinline]] Byte* kiln_write_float(Byte* to, double value, int32_t style,
                                         const uint64_t* powers) {
  if (value != value) return writeThree(to, "nan");
  if (__builtin_signbit(value)) *to++ = '-';
  value = __builtin_fabs(value);
  if (value == 0) return writeThree(to, "0.0");
  if (value == __builtin_inf()) return writeThree(to, "inf");

  ShortestDecimal number{0, 0, true};
  if (style == kAsFloat) {
    number = shortest(__builtin_bit_cast(uint32_t, static_cast<float>(value)), 23, 127, powers);
  }
  // Where a FLOAT's digits are a close call, DuckDB gives those of the same DOUBLE.
  if (number.isClose) number = shortest(__builtin_bit_cast(uint64_t, value), 52, 1023, powers);
  for (; number.digits % 10 == 0; number.digits /= 10) ++number.exponent;
  int32_t count = 0;
  for (uint64_t rest = number.digits; rest != 0; rest /= 10) ++count;

  const int32_t magnitude = count - 1 + number.exponent;
  const bool isScientific =
      style == kAsJson ? magnitude < -6 || magnitude >= 21 : magnitude < -4 || magnitude >= 16;
  const int32_t decimals = isScientific ? count - 1 : -number.exponent;
  // 10^19 is more than any digits, and the greatest power that fits.
  uint64_t unit = 1;
  for (int32_t i = 0; i < decimals && i < 19; ++i) unit *= 10;
  to = kiln_write_digits(to, decimals < 0 ? number.digits : number.digits / unit, 1);
  if (decimals < 0) to = kiln_write_digits(to, 0, -decimals);
  if (decimals > 0 || !isScientific) {
    *to++ = '.';
    to =
        kiln_write_digits(to, decimals > 0 ? number.digits % unit : 0, decimals > 0 ? decimals : 1);
  }
  if (!isScientific) return to;
  *to++ = 'e';
  if (magnitude < 0 || style != kAsJson) *to++ = magnitude < 0 ? '-' : '+';
  return kiln_write_digits(to, magnitude < 0 ? -magnitude : magnitude, style == kAsJson ? 1 : 2);
}

/// Writes a number in [0, 2^63) with up to 19 `decimals`, rounded exactly, and a half to even.
[[gnu::noinline]] Byte* kiln_write_fixed(Byte* to, double value, int32_t decimals) {
  auto whole = static_cast<uint64_t>(value);
  const auto bits = __builtin_bit_cast(uint64_t, value - static_cast<double>(whole));
  const int32_t shift = 1075 - static_cast<int32_t>(bits >> 52);
  uint64_t unit = 1;
  for (int32_t i = 0; i < decimals; ++i) unit *= 10;
  uint64_t fraction = 0;
  if (shift < 128) {
    const unsigned __int128 scaled =
        static_cast<unsigned __int128>((bits << 12 >> 12) | uint64_t{1} << 52) * unit;
    const unsigned __int128 rest = scaled << (128 - shift);
    fraction = static_cast<uint64_t>(scaled >> shift);
    if (rest >> 127 != 0 && (rest << 1 != 0 || (decimals > 0 ? fraction : whole) % 2 != 0))
      ++fraction;
  }
  if (fraction == unit) ++whole;
  to = kiln_write_digits(to, whole, 1);
  if (decimals == 0) return to;
  *to = '.';
  return kiln_write_digits(to + 1, fraction == unit ? 0 : fraction, decimals);
}

/// Copies a number's text, with commas between the thousands.
Byte* kiln_group_digits(Byte* to, const Byte* text, int32_t size) {
  int32_t whole = 0;
  while (whole < size && isDigit(text[whole])) ++whole;
  for (int32_t i = 0; i < size; ++i) {
    if (i > 0 && i < whole && (whole - i) % 3 == 0) *to++ = ',';
    *to++ = text[i];
  }
  return to;
}

Byte* kiln_write_hex(Byte* to, uint64_t value, int32_t fewest) {
  const int32_t needed = (67 - __builtin_clzll(value | 1)) / 4;
  const int32_t count = needed > fewest ? needed : fewest;
  for (int32_t i = 0; i < count; ++i) to[i] = hexDigit(value >> (4 * (count - 1 - i)) & 15);
  return to + count;
}

}  // extern "C"
