#include "Parse.h"

#include "Bytes.h"
#include "FloatText.h"
#include "LongNumber.h"
#include "QueryEngine/Intrinsics/Scanner.h"

using namespace kiln::runtime;

namespace {

using UInt128 = unsigned __int128;

/// Digits, as an integer of up to 2^127.
class Magnitude {
 public:
  void append(uint32_t digit) {
    overflowed_ = overflowed_ || value_ > kLimit / 10;
    value_ = value_ * 10 + digit;
  }
  void increment() { ++value_; }

  UInt128 value() const { return value_; }
  bool hasOverflowed() const { return overflowed_; }
  bool fits(bool negative) const {
    return !overflowed_ && value_ <= (negative ? kLimit : kLimit - 1);
  }

 private:
  static constexpr UInt128 kLimit = UInt128{1} << 127;
  UInt128 value_ = 0;
  bool overflowed_ = false;
};

/// Calls `visit` for each digit. One underscore may stand between two; -1 if one does not, and else
/// their number.
template <typename Visit>
int32_t takeDigits(Scanner& scan, Visit visit) {
  int32_t count = 0;
  for (; scan.seesDigit(); ++count) {
    visit(scan.takeDigit());
    if (scan.take('_') && !scan.seesDigit()) return -1;
  }
  return count;
}

/// The same for digits with perhaps a point, which `visit` is told whether they follow.
template <typename Visit>
int32_t takeMantissa(Scanner& scan, Visit visit) {
  int32_t count = 0;
#pragma nounroll
  for (bool isFraction = false;; isFraction = true) {
    const int32_t more = takeDigits(scan, [&](uint32_t digit) { visit(digit, isFraction); });
    if (more < 0) return -1;
    count += more;
    if (isFraction || !scan.take('.')) return count;
  }
}

/// The digits of an exponent. A huge one stays huge, without wrapping.
int32_t takeExponent(Scanner& scan, int32_t& exponent) {
  const bool negative = scan.takeSign();
  const int32_t count = takeDigits(scan, [&](uint32_t digit) {
    if (exponent < 1 << 20) exponent = exponent * 10 + static_cast<int32_t>(digit);
  });
  if (negative) exponent = -exponent;
  return count;
}

/// Hexadecimal or binary digits, of at most 64 bits, to the end of the text.
int32_t scanBits(Scanner scan, int32_t bitsOfDigit, UInt128& value) {
  value = 0;
  do {
    const int32_t digit = scan.takeHexDigit();
    if (digit < 0 || digit >> bitsOfDigit != 0 || value >> 64 != 0) return kMalformed;
    value = value << bitsOfDigit | digit;
  } while (scan.take('_') || !scan.atEnd());
  return kParsed;
}

double powerOfTwo(int32_t exponent) {
  return __builtin_bit_cast(double, static_cast<uint64_t>(1023 + exponent) << 52);
}

/// `digits` times 10^`exponent`, correctly rounded; -1 if it is very large or small for the type,
/// or too near the middle between two floats to tell.
[[gnu::noinline]] double nearestFloat(uint64_t digits, int32_t exponent, bool isSingle,
                                      const uint64_t* powers) {
  if (digits == 0) return 0;
  if (exponent < kLeastPowerOfTen || exponent > kGreatestPowerOfTen) return -1;
  const int32_t zeros = __builtin_clzll(digits);
  const UInt128 product = timesPowerOfTen(digits << zeros, exponent, powers);
  const int32_t scale = leadingBitOfPowerOfTen(exponent) + 1 - zeros;
  if (scale < -1022 || scale > 958) return -1;

  // The product is less than one unit too great, so it can be a whole number of high words only if
  // the low word is 0. Up to 5^27, which fits 63 bits, nothing else comes that near.
  const bool isWhole = static_cast<uint64_t>(product) == 0;
  if (isWhole && (exponent < -27 || exponent > 27)) return -1;
  const uint64_t bits = static_cast<uint64_t>(product >> 64) | (isWhole ? 0 : 1);
  if (!isSingle) return static_cast<double>(bits) * powerOfTwo(scale);
  const double single = static_cast<float>(bits) * powerOfTwo(scale);
  return single >= __FLT_MIN__ && single <= __FLT_MAX__ ? single : -1;
}

/// The mantissa at `scan` times 10^`exponent`, correctly rounded, by long division.
[[gnu::noinline]] double exactFloat(Scanner scan, int32_t exponent, bool isSingle) {
  LongNumber dividend(0);
  LongNumber divisor(1);
  int32_t digits = 0;
  takeMantissa(scan, [&](uint32_t digit, bool isFraction) {
    dividend.multiplyAdd(10, digit);
    digits += dividend.isZero() ? 0 : 1;
    exponent -= isFraction ? 1 : 0;
  });
  if (digits == 0 || digits + exponent < -324) return 0;
  if (digits + exponent > 309) return __builtin_inf();
  for (int32_t i = 0; i < (exponent < 0 ? -exponent : exponent); ++i)
    (exponent < 0 ? divisor : dividend).multiplyAdd(5, 0);

  // The quotient is brought into [1, 2), and `exponent` is from here on one of 2.
  for (; !dividend.isBelow(divisor); exponent += 16) divisor.multiplyAdd(1 << 16, 0);
  for (; dividend.isBelow(divisor); --exponent) dividend.multiplyAdd(2, 0);
  const int32_t least = isSingle ? -149 : -1074;
  const int32_t precision = isSingle ? 24 : 53;
  const int32_t last = exponent - precision + 1 > least ? exponent - precision + 1 : least;
  uint64_t bits = 0;  // With one more after the last.
  for (; exponent >= last - 1; --exponent) {
    const bool isSet = !dividend.isBelow(divisor);
    if (isSet) dividend.subtract(divisor);
    dividend.multiplyAdd(2, 0);
    bits = bits << 1 | (isSet ? 1 : 0);
  }
  const bool roundsUp = (bits & 1) != 0 && (!dividend.isZero() || (bits & 2) != 0);
  const uint64_t rounded = bits / 2 + (roundsUp ? 1 : 0);
  const double value =
      static_cast<double>(rounded) * powerOfTwo(last / 2) * powerOfTwo(last - last / 2);
  return isSingle && value > __FLT_MAX__ ? __builtin_inf() : value;
}

/// A finite number without its sign; -1 if there is none.
double scanFloat(Scanner& scan, bool isSingle, const uint64_t* powers) {
  const Scanner start = scan;
  uint64_t digits = 0;
  int32_t shift = 0;
  bool isExact = true;
  const int32_t count = takeMantissa(scan, [&](uint32_t digit, bool isFraction) {
    const bool hasRoom = digits < 1'000'000'000'000'000'000;
    isExact = isExact && (hasRoom || digit == 0);
    if (hasRoom) digits = digits * 10 + digit;
    shift += (hasRoom ? 0 : 1) - (isFraction ? 1 : 0);
  });
  int32_t exponent = 0;
  if (count <= 0 || count > kLongestRun ||
      (scan.takeLetter('e') && takeExponent(scan, exponent) <= 0))
    return -1;
  const double value = nearestFloat(digits, shift + exponent, isSingle, powers);
  const bool isSure = value >= 0 && (isExact || nearestFloat(digits + 1, shift + exponent, isSingle,
                                                             powers) == value);
  return isSure ? value : exactFloat(start, exponent, isSingle);
}

}  // namespace

extern "C" {

/// Whether a parser might read far into a long text. Each reads any number of digits and spaces,
/// but only a few other bytes.
int32_t kiln_may_parse_far(const Byte* text, int32_t size) {
  constexpr int32_t kFewOthers = 16;
  if (size <= kLongestRun) return 0;
  int32_t spaces = 0;
  while (spaces < kLongestRun && isSpace(text[size - 1 - spaces])) ++spaces;
  int32_t others = 0;
  for (int32_t at = 0; at < kLongestRun && others < kFewOthers; ++at) {
    others += isSpace(text[at]) || isDigit(text[at]) || text[at] == '_' ? 0 : 1;
  }
  return spaces == kLongestRun || others < kFewOthers ? 1 : 0;
}

/// A number times 10^`scale`; halves round away from zero.
/// @param mostWhole  Of the digits before its point, whatever its exponent.
[[gnu::noinline]] int32_t kiln_parse_decimal(const Byte* text, int32_t size, int32_t scale,
                                             int32_t mostWhole, int32_t isUnsigned,
                                             int32_t takesHex, UInt128* result) {
  Scanner scan(text, size);
  scan.skipSpaces();
  if (Scanner rest = scan; takesHex != 0 && rest.take('0')) {
    const int32_t bitsOfDigit = rest.takeLetter('x') ? 4 : (rest.takeLetter('b') ? 1 : 0);
    if (bitsOfDigit != 0) return scanBits(rest, bitsOfDigit, *result);
  }
  if (scan.atEnd()) return kMalformed;
  const bool negative = scan.takeSign();
  *result = 0;
  if (negative && isUnsigned != 0) {
    const bool hasZero = scan.sees('0');
    while (scan.take('0')) {
    }
    return hasZero && scan.atEnd() ? kParsed : kMalformed;
  }
  if (scan.skipSpaces()) return scan.atEnd() ? kParsed : kMalformed;  // As in DuckDB.

  // The digits are read again if an exponent follows them.
  const Scanner start = scan;
  Magnitude magnitude;
  int32_t wholeToKeep = kLongestRun;
  int32_t fractionToKeep = scale;
#pragma nounroll
  for (bool isFirst = true;; isFirst = false) {
    int32_t whole = 0;
    int32_t significant = 0;
    bool roundsUp = false;
    const int32_t count = takeMantissa(scan, [&](uint32_t digit, bool isFraction) {
      const int32_t left = isFraction ? fractionToKeep : wholeToKeep - whole;
      fractionToKeep -= isFraction ? 1 : 0;
      whole += isFraction ? 0 : 1;
      significant += !isFraction && (significant > 0 || digit != 0) ? 1 : 0;
      if (left > 0) magnitude.append(digit);
      roundsUp = roundsUp || (left == 0 && digit >= 5);
    });
    if (count <= 0 || significant > mostWhole) return kMalformed;
    int32_t exponent = 0;
    if (isFirst && scan.takeLetter('e')) {
      const int32_t digits = takeExponent(scan, exponent);
      if (digits > 0) scan.take('.');
      if (digits < 0 || exponent < INT16_MIN || exponent > INT16_MAX ||
          !(scan.skipSpaces() || digits > 0))
        return kMalformed;
    }
    scan.skipSpaces();
    if (isFirst && !scan.atEnd()) return kMalformed;
    if (exponent != 0) {
      scan = start;
      magnitude = {};
      fractionToKeep = scale + exponent;
      wholeToKeep = whole + fractionToKeep;
      continue;
    }
    for (; fractionToKeep > 0 && magnitude.value() != 0 && !magnitude.hasOverflowed();
         --fractionToKeep)
      magnitude.append(0);
    if (roundsUp) magnitude.increment();
    break;
  }
  *result = negative ? -magnitude.value() : magnitude.value();
  return magnitude.fits(negative) ? kParsed : kMalformed;
}

/// With `isSingle`, the result is rounded to 24 bits, once.
[[gnu::noinline]] int32_t kiln_parse_float(const Byte* text, int32_t size, int32_t isSingle,
                                           const uint64_t* powers, double* result) {
  Scanner scan(text, size);
  scan.trimSpaces();
  scan.take('+');
  const bool negative = scan.take('-');
  double value = __builtin_inf();
  if (scan.takeWord("nan")) {
    if (scan.take('(')) {
      if (size > kLongestRun) return kUnusual;
      while (scan.takeAlphanumeric() || scan.take('_')) {
      }
      if (!scan.take(')')) return kMalformed;
    }
    value = __builtin_nan("");
  } else if (scan.takeWord("inf")) {
    scan.takeWord("inity");
  } else {
    value = scanFloat(scan, isSingle != 0, powers);
  }
  *result = negative ? -value : value;
  return value < 0 || !scan.atEnd() ? kMalformed : kParsed;
}

/// 0 or 1; -1 if the text is neither.
int32_t kiln_parse_boolean(const Byte* text, int32_t size) {
  Scanner scan(text, size);
  if (scan.takeWord("true") || scan.takeWord("yes") || scan.takeWord("t") || scan.takeWord("y") ||
      scan.take('1')) {
    return scan.atEnd() ? 1 : -1;
  }
  const bool isFalse = scan.takeWord("false") || scan.takeWord("no") || scan.takeWord("f") ||
                       scan.takeWord("n") || scan.take('0');
  return isFalse && scan.atEnd() ? 0 : -1;
}

/// 32 hexadecimal digits, with any hyphens and perhaps in braces.
[[gnu::noinline]] int32_t kiln_parse_uuid(const Byte* text, int32_t size, UInt128* result) {
  if (size > kLongestRun) return kUnusual;
  Scanner scan(text, size);
  const bool isBraced = scan.take('{');
  int32_t count = 0;
  for (*result = 0;; ++count) {
    while (scan.take('-')) {
    }
    const int32_t digit = scan.takeHexDigit();
    if (digit < 0) break;
    *result = *result << 4 | digit;
  }
  *result ^= UInt128{1} << 127;
  return count == 32 && (!isBraced || scan.take('}')) && scan.atEnd() ? kParsed : kMalformed;
}

}  // extern "C"
