#include "QueryEngine/Intrinsics/Parse.h"
#include "QueryEngine/Intrinsics/Scanner.h"

using namespace kiln::runtime;

namespace {

/// From 0 for Monday, of a day in January.
int32_t weekdayInJanuary(int32_t year, int32_t day) {
  const int32_t before = year + 399;
  return (before + before / 4 - before / 100 + before / 400 + day - 1) % 7;
}

/// Of names that each end in a blank: the position of the one that is next in the text, or -1.
int32_t takeName(Scanner& scan, const Byte* names, int32_t count, bool isShort) {
  for (int32_t position = 0; position < count; ++position) {
    Scanner attempt = scan;
    bool matches = true;
    for (int32_t i = 0; *names++ != ' '; ++i)
      matches = matches && ((isShort && i >= 3) || attempt.takeLetter(names[-1]));
    if (!matches) continue;
    scan = attempt;
    return position;
  }
  return -1;
}

class FormattedMoment {
 public:
  FormattedMoment(const Byte* text, int32_t size, const Byte* names)
      : scan_(text, size), names_(names) {}

  int32_t read(const Byte* format, int32_t formatSize, ParsedMoment& result) {
    scan_.skipSpaces();
    Scanner word = scan_;
    const int32_t sign = word.take('-') ? -1 : 1;
    if (const bool isInfinite = word.takeWord("infinity");
        isInfinite || (sign > 0 && word.takeWord("epoch"))) {
      result = {.year = 1970, .infinity = isInfinite ? sign : 0};
      word.skipSpaces();
      return word.atEnd() ? kParsed : kMalformed;
    }
    for (int32_t at = 0; at < formatSize; ++at) {
      if (isSpace(format[at])) {
        if (!scan_.skipSpaces() && (at == 0 || !isSpace(format[at - 1]))) return kMalformed;
      } else if (format[at] != '%' ? !scan_.take(format[at]) : !takeField(format[++at])) {
        return kMalformed;
      }
    }
    scan_.skipSpaces();
    if (!scan_.atEnd() || (half_ >= 0 && hour_ > 12)) return kMalformed;
    if (half_ >= 0) hour_ = hour_ % 12 + 12 * half_;
    moment_.nanos += int64_t{1'000'000'000} * ((hour_ * 60 + minute_) * 60 + second_);
    if (weeks_ != 0) moment_.laterDays = daysByWeeks();
    result = moment_;
    return kParsed;
  }

 private:
  bool takeNumber(int32_t digits, int32_t least, int32_t most, int32_t& number) {
    number = scan_.takeNumber(1, digits);
    return number >= least && number <= most;
  }

  bool takeFraction(int32_t digits) {
    if (!scan_.seesDigit()) return false;
    moment_.nanos = 0;
    for (int64_t unit = 100'000'000; digits-- > 0 && scan_.seesDigit(); unit /= 10)
      moment_.nanos += scan_.takeDigit() * unit;
    return true;
  }

  bool takeField(Byte letter) {
    constexpr int kMonthNamesBytes = 86;
    if (letter == 'U' || letter == 'W' || letter == 'V' || letter == 'G')
      weeks_ = letter == 'G' ? 'V' : letter;
    // clang-format off
    switch (letter) {
      case 'Y': case 'G': return takeNumber(4, 0, 9999, moment_.year);
      case 'm': return takeNumber(2, 1, 12, moment_.month);
      case 'd': return takeNumber(2, 1, 31, moment_.day);
      case 'H': return takeNumber(2, 0, 23, hour_);
      case 'I': return takeNumber(2, 1, 12, hour_);
      case 'M': return takeNumber(2, 0, 59, minute_);
      case 'S': return takeNumber(2, 0, 59, second_);
      case 'g': return takeFraction(3);
      case 'f': return takeFraction(6);
      case 'n': return takeFraction(9);
      case 'U': case 'W': return takeNumber(2, 0, 53, week_);
      case 'V': return takeNumber(2, 1, 53, week_);
      case 'w': return takeNumber(1, 0, 6, weekday_);
      case 'u': return takeNumber(1, 1, 7, weekday_);
      case 'a': case 'A': return takeName(scan_, names_ + kMonthNamesBytes, 7, letter == 'a') >= 0;
      case 'b': case 'B': moment_.month = takeName(scan_, names_, 12, letter == 'b') + 1; return moment_.month > 0;
      case 'p': half_ = scan_.takeWord("am") ? 0 : (scan_.takeWord("pm") ? 1 : -1); return half_ >= 0;
      case 'z': moment_.hasOffset = 1; return scan_.takeOffset(moment_.offsetSeconds);
      case 'j': return takeNumber(3, 1, 366, moment_.laterDays) && (moment_.laterDays -= 1) >= 0;
      case 'y': return takeNumber(2, 0, 99, moment_.year) && (moment_.year += moment_.year >= 69 ? 1900 : 2000) > 0;
      default: return scan_.take(letter);
    }
    // clang-format on
  }

  /// After the first of January.
  int32_t daysByWeeks() const {
    if (weeks_ == 'V')
      return 3 - weekdayInJanuary(moment_.year, 4) + (week_ - 1) * 7 +
             (weekday_ < 0 ? 0 : weekday_ - 1);
    const int32_t start = -weekdayInJanuary(moment_.year, 1) - (weeks_ == 'U' ? 1 : 0);
    return (start == 0 ? -7 : start) + week_ * 7 +
           (weekday_ < 0 ? 0 : (weekday_ + (weeks_ == 'W' ? 6 : 0)) % 7);
  }

  Scanner scan_;
  const Byte* names_;
  ParsedMoment moment_{.year = 1900};
  int32_t hour_ = 0;
  int32_t minute_ = 0;
  int32_t second_ = 0;
  int32_t half_ = -1;  ///< Of the day.
  Byte weeks_ = 0;     ///< The letter of the way in which they are counted.
  int32_t week_ = 1;
  int32_t weekday_ = -1;
};

}  // namespace

/// Each field of `format` is a % and one letter.
/// @param names  Of the months, and then the days, in lower case, each with a blank after it.
extern "C" [[gnu::noinline]] int32_t kiln_parse_formatted(const Byte* text, int32_t size,
                                                          const Byte* format, int32_t formatSize,
                                                          const Byte* names, ParsedMoment* result) {
  return FormattedMoment(text, size, names).read(format, formatSize, *result);
}
