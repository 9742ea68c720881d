#include "Parse.h"

#include "Bytes.h"
#include "FloatText.h"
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
  bool fits(bool negative) const {
    return !overflowed_ && value_ <= (negative ? kLimit : kLimit - 1);
  }

 private:
  static constexpr UInt128 kLimit = UInt128{1} << 127;
  UInt128 value_ = 0;
  bool overflowed_ = false;
};

/// `digits` times 10^`exponent`.
struct Scientific {
  uint64_t digits = 0;
  int32_t exponent = 0;
  bool isExact = true;  ///< Else further digits were dropped.
};

int32_t scanScientific(Scanner& scan, Scientific& number) {
  bool anyDigit = false;
  const auto takeDigits = [&](int32_t step) {
    for (; scan.seesDigit(); anyDigit = true) {
      const uint32_t digit = scan.takeDigit();
      const bool hasRoom = number.digits < 1'000'000'000'000'000'000;
      number.isExact = number.isExact && (hasRoom || digit == 0);
      if (hasRoom) number.digits = number.digits * 10 + digit;
      number.exponent += hasRoom ? step : step + 1;
    }
  };
  takeDigits(0);
  if (scan.take('.')) takeDigits(-1);
  if (!anyDigit) return kMalformed;
  if (scan.takeWord("e")) {
    const bool negative = scan.takeSign();
    const int32_t exponent = scan.takeNumber(1, 4);
    if (exponent < 0) return kMalformed;
    number.exponent += negative ? -exponent : exponent;
  }
  if (scan.sees('_') || scan.seesDigit()) return kUnusual;
  return scan.atEnd() ? kParsed : kMalformed;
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

/// HH:MM[:SS[.fraction]], of which digits after the ninth are dropped. Only seconds may have
/// something after them.
bool scanClock(Scanner& scan, int64_t& nanos) {
  const int32_t hour = scan.takeNumber(1, 2);
  const int32_t minute = scan.take(':') ? scan.takeNumber(2, 2) : -1;
  const bool hasSeconds = scan.take(':');
  const int32_t second = hasSeconds ? scan.takeNumber(2, 2) : 0;
  if (hour < 0 || hour > 23 || minute < 0 || minute > 59 || second < 0 || second > 59) return false;
  nanos = int64_t{(hour * 60 + minute) * 60 + second} * 1'000'000'000;
  if (!hasSeconds) return scan.atEnd();
  if (scan.take('.')) {
    if (!scan.seesDigit()) return false;
    for (int64_t unit = 100'000'000; scan.seesDigit(); unit /= 10) nanos += scan.takeDigit() * unit;
  }
  return true;
}

/// Nothing, Z, or a signed HH[:MM].
bool scanOffset(Scanner& scan, ParsedMoment& moment) {
  moment.hasOffset = scan.atEnd() ? 0 : 1;
  if (scan.atEnd() || scan.take('Z')) return true;
  if (!scan.sees('+') && !scan.sees('-')) return false;
  const bool negative = scan.takeSign();
  const int32_t hour = scan.takeNumber(2, 2);
  const int32_t minute = scan.take(':') ? scan.takeNumber(2, 2) : 0;
  moment.offsetSeconds = (hour * 60 + minute) * (negative ? -60 : 60);
  return hour >= 0 && hour < 16 && minute >= 0 && minute < 60;
}

/// Whether DuckDB could take the rest for a date, in any of its spellings.
bool mayBeDate(Scanner scan) {
  scan.take('-');
  if (!scan.seesDigit()) return scan.takeWord("inf") || scan.takeWord("epoch");
  while (scan.seesDigit()) scan.takeDigit();
  return scan.sees('-') || scan.sees('/') || scan.sees('\\') || scan.sees(' ');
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
    others += isSpace(text[at]) || (text[at] >= '0' && text[at] <= '9') ? 0 : 1;
  }
  return spaces == kLongestRun || others < kFewOthers ? 1 : 0;
}

/// A number without an exponent, times 10^`scale`; halves round away from zero.
[[gnu::noinline]] int32_t kiln_parse_decimal(const Byte* text, int32_t size, int32_t scale,
                                             int32_t isUnsigned, int32_t takesHex,
                                             UInt128* result) {
  Scanner scan(text, size);
  if (Scanner hex = scan;
      takesHex != 0 && size > 2 && size <= 18 && hex.take('0') && hex.takeLetter('x')) {
    uint64_t value = 0;
    for (int32_t digit = hex.takeHexDigit(); digit >= 0; digit = hex.takeHexDigit())
      value = value << 4 | digit;
    *result = value;
    if (hex.atEnd()) return kParsed;
  }
  scan.trimSpaces();
  const Scanner start = scan;
  const bool negative = scan.takeSign();
  bool anyDigit = scan.seesDigit();
  Magnitude magnitude;
  while (scan.seesDigit()) magnitude.append(scan.takeDigit());
  const bool hasPoint = scan.take('.');
  anyDigit = anyDigit || (hasPoint && scan.seesDigit());
  for (int32_t i = 0; i < scale; ++i) magnitude.append(scan.seesDigit() ? scan.takeDigit() : 0);
  if (scan.seesDigit() && scan.takeDigit() >= 5) magnitude.increment();
  while (scan.seesDigit()) scan.takeDigit();

  if (!anyDigit)
    return scan.atEnd() && !start.atEnd() && isSpace(text[size - 1]) ? kUnusual : kMalformed;
  if (scan.sees('_') || scan.seesLetter('e') || scan.seesLetter('x') || scan.seesLetter('b'))
    return kUnusual;
  if (!scan.atEnd() || !magnitude.fits(negative)) return kMalformed;
  if (negative && isUnsigned != 0 && magnitude.value() == 0) return kUnusual;
  *result = negative ? -magnitude.value() : magnitude.value();
  return kParsed;
}

/// With `isSingle`, the result is rounded to 24 bits, once.
[[gnu::noinline]] int32_t kiln_parse_float(const Byte* text, int32_t size, int32_t isSingle,
                                           const uint64_t* powers, double* result) {
  Scanner scan(text, size);
  scan.trimSpaces();
  const bool negative = scan.takeSign();
  if (scan.sees('-')) return kUnusual;
  double value = __builtin_inf();
  if (scan.takeWord("nan")) {
    if (!scan.atEnd()) return scan.sees('(') ? kUnusual : kMalformed;
    value = __builtin_nan("");
  } else if (scan.takeWord("inf")) {
    scan.takeWord("inity");
    if (!scan.atEnd()) return kMalformed;
  } else {
    Scientific number;
    if (const int32_t status = scanScientific(scan, number); status != kParsed) return status;
    value = nearestFloat(number.digits, number.exponent, isSingle != 0, powers);
    const bool droppedDigitsMatter =
        !number.isExact &&
        nearestFloat(number.digits + 1, number.exponent, isSingle != 0, powers) != value;
    if (value < 0 || droppedDigitsMatter) return kUnusual;
  }
  *result = negative ? -value : value;
  return kParsed;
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

/// ISO 8601, with a blank or a T before the time, which is optional.
[[gnu::noinline]] int32_t kiln_parse_moment(const Byte* text, int32_t size, ParsedMoment* result) {
  Scanner scan(text, size);
  scan.trimSpaces();
  if (!mayBeDate(scan)) return kMalformed;
  const int32_t year = scan.takeNumber(4, 4);
  const Byte separator = scan.sees('/') ? '/' : '-';
  const int32_t month = scan.take(separator) ? scan.takeNumber(1, 2) : -1;
  const int32_t day = scan.take(separator) ? scan.takeNumber(1, 2) : -1;
  if (year < 1 || month < 0 || day < 0) return kUnusual;
  if (month < 1 || month > 12 || day < 1 || day > 31) return kMalformed;
  *result = {.year = year, .month = month, .day = day};
  if (scan.atEnd()) return isSpace(text[size - 1]) ? kUnusual : kParsed;
  const bool isPlain = (scan.take(' ') || scan.take('T')) && scanClock(scan, result->nanos) &&
                       scanOffset(scan, *result) && scan.atEnd();
  return isPlain && !isSpace(text[size - 1]) ? kParsed : kUnusual;
}

[[gnu::noinline]] int32_t kiln_parse_time(const Byte* text, int32_t size, int64_t* nanos) {
  Scanner scan(text, size);
  scan.trimSpaces();
  if (!scan.seesDigit() && !mayBeDate(scan)) return kMalformed;
  return scanClock(scan, *nanos) && scan.atEnd() && !isSpace(text[size - 1]) ? kParsed : kUnusual;
}

/// Counts of units, from years to seconds, and perhaps a clock.
[[gnu::noinline]] int32_t kiln_parse_interval(const Byte* text, int32_t size,
                                              ParsedInterval* result) {
  Scanner scan(text, size);
  *result = {};
  if (size > 100) return kUnusual;  // Shorter text cannot overflow.
  for (bool isFirst = true; isFirst || !scan.atEnd(); isFirst = false) {
    if (!isFirst && !scan.take(' ')) return kUnusual;
    const int32_t sign = scan.take('-') ? -1 : 1;
    Scanner clock = scan;
    const int32_t count = sign * scan.takeNumber(1, 6);
    if (!clock.seesDigit()) return kUnusual;
    if (!scan.take(' ')) {
      int64_t nanos = 0;
      if (!scanClock(clock, nanos) || !clock.atEnd()) return kUnusual;
      result->micros += sign * (nanos / 1000);
      return kParsed;
    }
    if (scan.takeWord("year")) {
      result->months += 12 * count;
    } else if (scan.takeWord("month")) {
      result->months += count;
    } else if (scan.takeWord("day")) {
      result->days += count;
    } else if (scan.takeWord("hour")) {
      result->micros += count * int64_t{3'600'000'000};
    } else if (scan.takeWord("minute")) {
      result->micros += count * int64_t{60'000'000};
    } else if (scan.takeWord("second")) {
      result->micros += count * int64_t{1'000'000};
    } else {
      return kUnusual;
    }
    scan.takeWord("s");
  }
  return kParsed;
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
