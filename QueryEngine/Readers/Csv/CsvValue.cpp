#include "QueryEngine/Readers/Csv/CsvValue.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>
#include <optional>

#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr CsvValue kNoValue{{.types = 0}};
constexpr uint32_t kPlainMoments = typeSet(TypeId::Date, TypeId::Timestamp, TypeId::TimestampNs);

/// Takes tokens from the start of a text.
struct Cursor {
  std::string_view rest;
  bool isGood = true;

  bool atDigit() const { return !rest.empty() && rest[0] >= '0' && rest[0] <= '9'; }
  bool take(char c) { return rest.starts_with(c) && (rest.remove_prefix(1), true); }
  bool take(std::string_view s) {
    return rest.starts_with(s) && (rest.remove_prefix(s.size()), true);
  }
  void need(bool condition) { isGood = isGood && condition; }
  bool isDone() const { return isGood && rest.empty(); }
  int number(int fewestDigits, int mostDigits, int most = INT32_MAX) {
    int value = 0, digits = 0;
    for (; digits < mostDigits && atDigit(); ++digits, rest.remove_prefix(1)) {
      value = value * 10 + rest[0] - '0';
    }
    need(digits >= fewestDigits && value <= most);
    return value;
  }
};

/// Whether `real`, printed in the fewest digits or in as many as `digits`, gives them back.
bool printsAs(double real, std::string_view digits) {
  digits.remove_prefix(std::min(digits.find_first_not_of('0'), digits.size()));
  digits = digits.substr(0, digits.find_last_not_of('0') + 1);
  if (digits.empty() || (digits.size() <= 15 && std::isnormal(real))) return true;
  std::array<char, 128> text;
  const auto matches = [&](auto... precision) {
    char* end =
        std::to_chars(text.begin(), text.end(), real, std::chars_format::scientific, precision...)
            .ptr;
    char* first = text[1] == '.' ? &(text[1] = text[0]) : text.data();
    return std::string_view(first, std::find(first, end, 'e')) == digits;
  };
  return matches() || matches(static_cast<int>(digits.size()) - 1);
}

/// The double nearest to `magnitude` over 10^`scale`, if it is quickly seen to print as that.
std::optional<double> quickDouble(UInt128 magnitude, int scale) {
  static_assert(std::numeric_limits<long double>::digits >= 64);
  static constexpr auto kPowers = [] {
    std::array<double, 23> powers{1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = powers[i - 1] * 10;
    return powers;
  }();
  if (scale < 0 || scale >= std::ssize(kPowers) || magnitude >= 100'000'000'000'000'000) return {};
  const auto digits = static_cast<int64_t>(magnitude);
  if (digits < 1'000'000'000'000'000) return static_cast<double>(digits) / kPowers[scale];
  const long double finer = static_cast<long double>(digits) / kPowers[scale];
  const auto real = static_cast<double>(finer);
  const long double error = finer - real, beyond = finer + error;
  const bool isHalfway = error != 0 && beyond == static_cast<double>(beyond);  // Rounded twice.
  return isHalfway || std::abs(error) * kPowers[scale] > 0.49 ? std::nullopt : std::optional(real);
}

CsvValue parseNumber(std::string_view text, char point, char group) {
  std::array<char, 112> digits;
  if (text.size() > 100) return kNoValue;
  CsvValue value{{.types = typeSet(TypeId::Double)}};
  value.isDressed = text.ends_with('-') || (text.starts_with('(') && text.ends_with(')'));
  Cursor in{value.isDressed ? text.substr(0, text.size() - 1) : text};
  const bool isNegative = value.isDressed ? (in.take('('), true) : in.take('-') || in.take("−");
  value.needsProof = value.isDressed || (!isNegative && in.take('+'));
  if (!in.atDigit() && !in.rest.starts_with(point)) {
    static constexpr std::array kWords{"nan", "NaN", "NAN",      "inf",
                                       "Inf", "INF", "infinity", "Infinity"};
    if (std::ranges::count(kWords, in.rest) == 0) return kNoValue;
    value.real = ((in.rest[0] | ' ') == 'n' ? NAN : INFINITY) * (isNegative ? -1.0 : 1.0);
    return value;
  }

  int count = 0;

  uint64_t lowBits = 0;
  const auto takeDigits = [&] {
    int taken = 0;
    char* const out = &digits[count];
    for (const char c : in.rest) {
      if (c < '0' || c > '9') break;
      out[taken++] = c;
      lowBits = lowBits * 10 + (c - '0');
    }
    in.rest.remove_prefix(taken), count += taken;
    return taken;
  };
  const int leading = takeDigits();
  in.need(leading <= 1 || digits[0] != '0');
  while (!in.rest.empty() && in.rest[0] != point &&
         (in.take(group) || in.take(' ') || in.take("\u00A0") || in.take("\u202F"))) {
    in.need(leading >= 1 && leading <= 3 && digits[0] != '0' && takeDigits() == 3);
    value.needsProof = true;
  }
  value.wholeDigits = count > 0 && digits[0] == '0' ? 0 : count;
  const bool hasPoint = in.take(point);
  value.scale = hasPoint ? takeDigits() : 0;
  value.hasFraction = value.scale > 0;
  value.needsProof |= hasPoint && !value.hasFraction;
  int exponent = -value.scale;
  const bool isCapital = in.take('E'), hasExponent = isCapital || in.take('e');
  if (hasExponent) {
    value.needsProof |= isCapital && in.atDigit();  // 12E3 may be a code.
    exponent += (in.take('-') ? -1 : (in.take('+'), 1)) * in.number(1, 3);
  }
  if (!in.isDone() || count == 0) return kNoValue;

  UInt128 magnitude = count < 20 ? lowBits : 0;
  for (int i = 0; count >= 20 && i < count; ++i) magnitude = magnitude * 10 + (digits[i] - '0');
  if (const auto real = count < 39 ? quickDouble(magnitude, -exponent) : std::nullopt) {
    value.real = *real;
  } else {
    digits[count] = 'e';
    const char* end = std::to_chars(&digits[count + 1], digits.end(), exponent).ptr;
    const bool isInRange = std::from_chars(digits.data(), end, value.real).ec == std::errc();
    if (!isInRange || !printsAs(value.real, std::string_view(digits.data(), count)))
      value.types = 0;
  }
  if (isNegative) value.real = -value.real;
  value.integer = static_cast<Int128>(isNegative ? -magnitude : magnitude);
  if (!hasExponent) value.types |= typeSet(TypeId::Decimal);
  const bool isInteger = !hasPoint && !hasExponent && !value.needsProof;
  if (isInteger && (value.integer < 0) == isNegative && std::abs(value.real) < 2e38 && count < 40) {
    value.types |= typeSet(TypeId::Int128);
    if (value.integer == static_cast<int64_t>(value.integer)) value.types |= typeSet(TypeId::Int64);
  }
  return value;
}

/// Adds a time of day to `value`.
void takeClock(Cursor& in, CsvValue& value, int fewestHourDigits) {
  int hour = in.number(fewestHourDigits, 2, 23);
  in.need(in.take(':'));
  int64_t seconds = in.number(2, 2, 59) * 60, nanoseconds = 0;
  if (in.take(':')) {
    seconds += in.number(2, 2, 59);
    if (const size_t before = in.rest.size() - 1; in.take('.')) {
      nanoseconds = in.number(1, 9);
      for (size_t digits = before - in.rest.size(); digits < 9; ++digits) nanoseconds *= 10;
    }
  }
  if (const bool isLate = in.take(" PM") || in.take(" pm");
      isLate || in.take(" AM") || in.take(" am")) {
    in.need(hour >= 1 && hour <= 12);
    hour = hour % 12 + (isLate ? 12 : 0);
  }
  value.integer += (hour * 3600 + seconds) * 1'000'000 + nanoseconds / 1000;
  value.nanoseconds = static_cast<int>(nanoseconds % 1000);
}

int takeMonthName(Cursor& in) {
  static constexpr std::array<std::string_view, 12> kMonths{
      "january", "february", "march",     "april",   "may",      "june",
      "july",    "august",   "september", "october", "november", "december"};
  const std::string word = lowerCase(in.rest.substr(0, in.rest.find_first_of(" -")));
  in.rest.remove_prefix(word.size());
  const auto isIt = [&](std::string_view name) {
    return word == name || word == name.substr(0, 3);
  };
  return static_cast<int>(std::ranges::find_if(kMonths, isIt) - kMonths.begin()) + 1;
}

CsvValue parseMoment(std::string_view text, Spelling spelling) {
  CsvValue value{{.types = kPlainMoments}};
  if (text == "infinity" || text == "-infinity") {
    return {{.types = kPlainMoments | typeSet(TypeId::TimestampTz)},
            text[0] == '-' ? -INT64_MAX : INT64_MAX};
  }
  Cursor in{text};
  const auto takeMark = [&](std::string_view marks) {
    if (value.dateMark == 0 && !in.rest.empty()) value.dateMark = in.rest[0];
    in.need(std::ranges::count(marks, value.dateMark) != 0 && in.take(value.dateMark));
  };
  int year = 0, month = 0, day = 0;
  if (spelling == Spelling::YearFirst) {
    year = in.number(4, 4), takeMark("-/.");
    const int fewest = value.dateMark == '.' ? 2 : 1;  // 2024.1.2 is as likely a version.
    month = in.number(fewest, 2), takeMark("-/."), day = in.number(fewest, 2);
  } else if (spelling == Spelling::MonthName && in.atDigit()) {
    day = in.number(1, 2), takeMark(" -"), month = takeMonthName(in), takeMark(" -");
    year = in.number(4, 4);
  } else if (spelling == Spelling::MonthName) {
    month = takeMonthName(in), takeMark(" "), day = in.number(1, 2), in.take(','), takeMark(" ");
    year = in.number(4, 4);
  } else {
    const std::string_view marks = spelling == Spelling::DayFirst ? "/-." : "/-";
    day = in.number(1, 2), takeMark(marks), month = in.number(1, 2), takeMark(marks);
    if (spelling == Spelling::MonthFirst) std::swap(day, month);
    year = spelling == Spelling::ShortYear ? 2000 + in.number(2, 2) : in.number(4, 4);
    // A short year is refused, so it matters only that some order makes a date of it.
    if (spelling == Spelling::ShortYear) month = std::min(day, month), day = 1;
  }
  const auto date = std::chrono::year(year) / month / day;
  if (!in.isGood || !date.ok() || year == 0) return kNoValue;
  value.integer = std::chrono::sys_days(date).time_since_epoch().count() * 86'400'000'000;
  if (in.take(' ') || in.take('T')) {
    takeClock(in, value, 1);
    value.types &= ~typeSet(TypeId::Date);
    if (!in.rest.empty()) value.types = typeSet(TypeId::TimestampTz);
    if (!in.rest.empty() && !in.take('Z') && !in.take(" UTC")) {
      in.take(' ');
      const int64_t sign = in.take('-') ? -1 : (in.need(in.take('+')), 1);
      int seconds = in.number(2, 2, 23) * 3600;
      if (in.take(':') || in.atDigit()) seconds += in.number(2, 2, 59) * 60;
      if (in.take(':')) seconds += in.number(2, 2, 59);
      value.integer -= sign * seconds * 1'000'000;
    }
  }
  if (value.nanoseconds != 0) value.types &= typeSet(TypeId::TimestampNs);
  if (year < 1678 || year > 2261) value.types &= ~typeSet(TypeId::TimestampNs);
  return in.isDone() ? value : kNoValue;
}

}  // namespace

void CsvFit::add(const CsvFit& other) {
  types &= other.types;
  wholeDigits = std::max(wholeDigits, other.wholeDigits);
  scale = std::max(scale, other.scale);
  if (wholeDigits + scale > 38) types &= ~typeSet(TypeId::Decimal);
  if (dateMark == 0) dateMark = other.dateMark;
  if (other.dateMark != 0 && other.dateMark != dateMark) types = 0;
  hasFraction |= other.hasFraction, needsProof |= other.needsProof, isDressed |= other.isDressed;
}

CsvValue parseValue(std::string_view text, Spelling spelling) {
  if (spelling == Spelling::Point) return parseNumber(text, '.', ',');
  if (spelling == Spelling::Comma) return parseNumber(text, ',', '.');
  if (spelling == Spelling::Truth) {
    const std::string word = lowerCase(text.substr(0, 6));
    if (word != "true" && word != "false") return kNoValue;
    return {{.types = typeSet(TypeId::Boolean)}, word == "true" ? 1 : 0};
  }
  if (spelling != Spelling::Clock) return parseMoment(text, spelling);
  CsvValue value{{.types = typeSet(TypeId::Time)}};
  Cursor in{text};
  takeClock(in, value, text.size() > 5 ? 1 : 2);  // 3:15 is as likely a score or a duration.
  return in.isDone() && value.nanoseconds == 0 ? value : kNoValue;
}

std::string_view withoutSpaces(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

}  // namespace kiln
