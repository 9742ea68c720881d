// Dates, times and intervals in all the spellings that DuckDB's casts take.

#include "QueryEngine/Intrinsics/Parse.h"
#include "QueryEngine/Intrinsics/Scanner.h"

using namespace kiln::runtime;

namespace {

constexpr int64_t kMillion = 1'000'000;
constexpr int64_t kMicrosPerDay = 86'400 * kMillion;

/// `infinity`, `inf` or `epoch`, and nothing more.
bool scanSpecialDate(Scanner& scan, bool negative, ParsedMoment& moment) {
  moment.year = 1970;
  moment.hasOffset = 1;
  if (scan.takeWord("inf")) {
    moment.infinity = negative ? -1 : 1;
    if (!scan.takeWord("inity")) return scan.atEnd();
  } else if (!scan.takeWord("epoch")) {
    return false;
  }
  scan.skipSpaces();
  return scan.atEnd();
}

/// Anything but a digit may follow it.
bool scanDate(Scanner& scan, ParsedMoment& moment) {
  moment = {};
  scan.skipSpaces();
  const bool negative = scan.take('-');
  if (!scan.seesDigit()) return scanSpecialDate(scan, negative, moment);
  int32_t year = 0;
  while (scan.seesDigit() && year <= kFarthestYear)
    year = year * 10 + static_cast<int32_t>(scan.takeDigit());
  const Byte separator = scan.peek();
  if (separator != '-' && separator != '/' && separator != '\\' && separator != ' ') return false;
  moment.month = scan.take(separator) ? scan.takeNumber(1, 2) : -1;
  moment.day = scan.take(separator) ? scan.takeNumber(1, 2) : -1;
  moment.year = negative ? -year : year;
  if (Scanner era = scan; isSpace(era.peek()) && era.take(era.peek()) && era.take('(') &&
                          era.takeWord("bc") && era.take(')')) {
    if (negative || year == 0) return false;
    moment.year = 1 - year;
    scan = era;
  }
  return year <= kFarthestYear && moment.month >= 1 && moment.month <= 12 && moment.day >= 1 &&
         moment.day <= 31 && !scan.seesDigit();
}

struct Clock {
  int64_t micros;
  int32_t nanos;  ///< After those.
};

/// H:M:S[.fraction] with up to nine digits of hours. The text may end after either colon, or
/// before the second.
bool scanClock(Scanner& scan, Clock& clock) {
  scan.skipSpaces();
  const int64_t hour = scan.takeNumber(1, 9);
  if (hour < 0 || !scan.take(':')) return false;
  const int32_t minute = scan.atEnd() ? 0 : scan.takeNumber(1, 2);
  if (!scan.atEnd() && !scan.take(':')) return false;
  const int32_t second = scan.atEnd() ? 0 : scan.takeNumber(1, 2);
  const int32_t nanos = scan.take('.') ? scan.takeFraction(100'000'000) : 0;
  clock = {((hour * 60 + minute) * 60 + second) * kMillion + nanos / 1000, nanos % 1000};
  return minute >= 0 && minute < 60 && second >= 0 && second < 60;
}

int32_t scanTimestamp(Scanner scan, bool takesZones, ParsedMoment& moment) {
  if (!scanDate(scan, moment)) return kMalformed;
  if (scan.atEnd()) return kParsed;
  if (!scan.take(' ')) scan.take('T');
  Clock clock{};
  if (!scanClock(scan, clock) || clock.micros > kMicrosPerDay) return kMalformed;
  moment.laterDays = clock.micros == kMicrosPerDay ? 1 : 0;
  moment.nanos = (clock.micros - moment.laterDays * kMicrosPerDay) * 1000 + clock.nanos;
  if (scan.atEnd()) return kParsed;
  if (scan.take(' ')) {
    moment.hasOffset = scan.takeWord("utc") ? 1 : 0;
    if (takesZones && !scan.atEnd() && !isSpace(scan.peek())) return kUnusual;
  } else {
    moment.hasOffset = 1;
    if (!scan.take('Z') && !scan.takeOffset(moment.offsetSeconds)) return kMalformed;
  }
  scan.skipSpaces();
  return scan.atEnd() ? kParsed : kMalformed;
}

class IntervalReader {
 public:
  IntervalReader(Scanner scan, const IntervalUnit* units) : scan_(scan), units_(units) {}

  bool read(ParsedInterval& result) {
    scan_.take('@');
    bool isValid = true;
    for (skipBlanks(); isValid && !isDone_ && !scan_.atEnd(); skipBlanks()) isValid = takePart();
    result = {static_cast<int32_t>(months_), static_cast<int32_t>(days_), micros_};
    return isValid && hasPart_ && !overflowed_;
  }

 private:
  void skipBlanks() {
    while (scan_.take(' ') || scan_.take('\t') || scan_.take('\n')) {
    }
  }

  /// A count with its unit, a clock, or `ago`.
  bool takePart() {
    if (scan_.takeWord("ago")) {
      months_ = -months_;
      days_ = -days_;
      micros_ = -micros_;
      skipBlanks();
      return scan_.atEnd();
    }
    const int64_t sign = scan_.take('-') ? -1 : 1;
    Scanner start = scan_;
    int64_t count = 0;
    bool isTooLong = false;
    while (scan_.seesDigit()) {
      isTooLong |= __builtin_mul_overflow(count, 10, &count);
      isTooLong |= __builtin_add_overflow(count, int64_t{scan_.takeDigit()}, &count);
    }
    if (scan_.atEnd()) return true;  // DuckDB drops a number that ends the text.
    if (scan_.sees(':')) return takeClock(start, sign);
    if (!start.seesDigit() || isTooLong) return false;
    const int64_t millionths = scan_.take('.') ? scan_.takeFraction(100'000) : 0;
    skipBlanks();
    if (Scanner next = scan_; !hasPart_ && next.takeAnyLetter() == 0) {
      addCount({"", IntervalUnit::kMicros, 0, kMillion}, sign * count, sign * millionths);
      return scan_.atEnd();
    }
    const IntervalUnit* unit = takeUnit();
    if (unit != nullptr) addCount(*unit, sign * count, sign * millionths);
    return unit != nullptr;
  }

  /// As in DuckDB, its sign is that of all hours before it too, and what follows is dropped.
  bool takeClock(Scanner text, int64_t sign) {
    Clock clock{};
    isDone_ = hasPart_ = true;
    if (!scanClock(text, clock)) return false;
    add(IntervalUnit::kMicros, clock.micros);
    micros_ *= sign;
    return true;
  }

  const IntervalUnit* takeUnit() {
    for (const IntervalUnit* unit = units_; unit->name[0] != 0; ++unit) {
      Scanner word = scan_;
      int32_t at = 0;
      while (word.takeAnyLetter() == static_cast<Byte>(unit->name[at])) {
        if (unit->name[at++] != 0) continue;
        scan_ = word;
        return unit;
      }
    }
    return nullptr;
  }

  void addCount(const IntervalUnit& unit, int64_t count, int64_t millionths) {
    hasPart_ = true;
    const bool rounds = unit.field == IntervalUnit::kMicros && unit.size == 1;
    const int64_t fraction = millionths * (rounds ? 2 : unit.size);
    overflowed_ |= __builtin_mul_overflow(count, unit.size, &count);
    add(unit.field, count);
    add(unit.field, fraction / kMillion);
    if (unit.spills == 0) return;
    const bool isMonths = unit.field == IntervalUnit::kMonths;
    add(unit.field + 1, fraction % kMillion * (isMonths ? 30 : kMicrosPerDay) / kMillion);
  }

  void add(int32_t field, int64_t amount) {
    if (field == IntervalUnit::kMicros) {
      overflowed_ |= __builtin_add_overflow(micros_, amount, &micros_);
      return;
    }
    int32_t sum = 0;
    overflowed_ |=
        amount != static_cast<int32_t>(amount) ||
        __builtin_add_overflow(field == IntervalUnit::kMonths ? months_ : days_, amount, &sum);
    (field == IntervalUnit::kMonths ? months_ : days_) = sum;
  }

  Scanner scan_;
  const IntervalUnit* units_;
  int64_t months_ = 0;
  int64_t days_ = 0;
  int64_t micros_ = 0;
  bool hasPart_ = false;
  bool isDone_ = false;
  bool overflowed_ = false;
};

}  // namespace

extern "C" {

[[gnu::noinline]] int32_t kiln_parse_date(const Byte* text, int32_t size, ParsedMoment* result) {
  Scanner scan(text, size);
  return scanDate(scan, *result) ? kParsed : kMalformed;
}

/// Unless it `takesZones`, UTC is the only one that the text may name.
[[gnu::noinline]] int32_t kiln_parse_moment(const Byte* text, int32_t size, int32_t takesZones,
                                            ParsedMoment* result) {
  return scanTimestamp({text, size}, takesZones != 0, *result);
}

/// A clock up to 24:00, with anything after it; or else a timestamp.
[[gnu::noinline]] int32_t kiln_parse_time(const Byte* text, int32_t size, ParsedMoment* result) {
  Scanner scan(text, size);
  Clock clock{};
  if (!scanClock(scan, clock)) return kiln_parse_moment(text, size, 0, result);
  if (clock.micros > kMicrosPerDay) return kMalformed;
  *result = {.nanos = clock.micros * 1000};
  return kParsed;
}

[[gnu::noinline]] int32_t kiln_parse_interval(const Byte* text, int32_t size,
                                              const IntervalUnit* units, ParsedInterval* result) {
  if (size > kLongestRun) return kUnusual;
  return IntervalReader({text, size}, units).read(*result) ? kParsed : kMalformed;
}

}  // extern "C"
