#include "Shared/Scalar.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <string_view>
#include <vector>

#include "Shared/Packed.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr int64_t kSecondsPerDay = 86'400;

std::string padded(Int128 value, size_t digits) {
  const std::string text = toString(value);
  return text.size() < digits ? std::string(digits - text.size(), '0') + text : text;
}

Int128 floorDivide(Int128 a, Int128 b) { return a / b - (a % b < 0 ? 1 : 0); }

std::string decimalText(Int128 value, const Type& type) {
  if (type.scale() == 0) return toString(value);
  // A type with no digit before the point prints none.
  std::string text =
      padded(value < 0 ? -value : value, type.scale() + (type.precision() > type.scale() ? 1 : 0));
  text.insert(text.size() - type.scale(), ".");
  return value < 0 ? '-' + text : text;
}

/// The fewest digits that read back as `value`, with an exponent outside [1e-4, 1e16). For about
/// one FLOAT in a hundred, DuckDB prints more digits of the same value.
template <typename Real>
std::string floatingText(Real value) {
  std::array<char, 40> buffer{};
  char* const end =
      std::to_chars(buffer.begin(), buffer.end(), value, std::chars_format::scientific).ptr;
  std::string scientific(buffer.data(), end);
  if (!std::isfinite(value)) return scientific;
  const size_t mark = scientific.find('e');
  const int exponent = std::stoi(scientific.substr(mark + 1));
  if (exponent < -4 || exponent >= 16) return scientific;

  std::string digits = scientific.substr(0, mark);
  std::erase_if(digits, [](char c) { return c == '-' || c == '.'; });
  if (exponent < 0) digits.insert(0, -exponent, '0');
  const size_t point = exponent < 0 ? 1 : exponent + 1;
  if (digits.size() <= point) digits.resize(point + 1, '0');
  digits.insert(point, ".");
  return std::signbit(value) ? '-' + digits : digits;
}

/// Not std::chrono's calendar, whose years end at 32767.
std::string dateText(Int128 days) {
  // Years start in March here, so that a leap day is the last of its year.
  constexpr int kDaysPer400Years = 146'097;
  constexpr int kEpochFromMarchOfYearZero = 719'468;
  const Int128 era = floorDivide(days + kEpochFromMarchOfYearZero, kDaysPer400Years);
  const auto dayOfEra = static_cast<int>(days + kEpochFromMarchOfYearZero - era * kDaysPer400Years);
  const int century = (4 * dayOfEra + 3) / kDaysPer400Years;
  const int dayOfCentury = dayOfEra - century * 36'524;
  const int yearOfCentury = (4 * dayOfCentury + 3) / 1461;
  const int dayOfYear = dayOfCentury - 1461 * yearOfCentury / 4;
  const int fromMarch = (5 * dayOfYear + 2) / 153;
  const int day = dayOfYear - (153 * fromMarch + 2) / 5 + 1;
  const int month = (fromMarch + 2) % 12 + 1;
  const Int128 year = era * 400 + Int128{century} * 100 + yearOfCentury + (month <= 2 ? 1 : 0);
  return concat(padded(year > 0 ? year : 1 - year, 4), '-', padded(month, 2), '-', padded(day, 2),
                year > 0 ? "" : " (BC)");
}

/// `ticks` is not negative, and counts units of 10^-`decimals` seconds.
std::string clockText(Int128 ticks, int decimals) {
  const Int128 seconds = ticks / powerOfTen(decimals);
  std::string text = concat(padded(seconds / 3600, 2), ':', padded(seconds / 60 % 60, 2), ':',
                            padded(seconds % 60, 2));
  if (const Int128 fraction = ticks % powerOfTen(decimals); fraction != 0) {
    text += '.' + padded(fraction, decimals);
    text.erase(text.find_last_not_of('0') + 1);
  }
  return text;
}

std::string infinityText(Int128 value) { return value < 0 ? "-infinity" : "infinity"; }

std::string timestampText(Int128 ticks, int decimals, std::string_view zone = {}) {
  constexpr Int128 kInfinity = std::numeric_limits<int64_t>::max();
  if (ticks == kInfinity || ticks == -kInfinity) return infinityText(ticks);
  const Int128 perDay = kSecondsPerDay * powerOfTen(decimals);
  const Int128 days = floorDivide(ticks, perDay);
  return concat(dateText(days), ' ', clockText(ticks - days * perDay, decimals), zone);
}

std::string intervalText(Int128 packed) {
  const auto months = static_cast<int32_t>(packed);
  const Int128 micros = packed >> 64;
  std::vector<std::string> parts;
  const auto add = [&parts](int64_t count, const char* unit) {
    if (count != 0) parts.push_back(concat(count, ' ', unit, std::abs(count) == 1 ? "" : "s"));
  };
  add(months / 12, "year");
  add(months % 12, "month");
  add(static_cast<int32_t>(packed >> 32), "day");
  if (micros < 0) {
    parts.push_back('-' + clockText(-micros, 6));
  } else if (micros > 0 || parts.empty()) {
    parts.push_back(clockText(micros, 6));
  }
  return join(parts, " ", [](const std::string& part) { return part; });
}

void appendHex(std::string& text, unsigned byte, std::string_view digits) {
  text += {digits[byte >> 4 & 15], digits[byte & 15]};
}

std::string uuidText(Int128 value) {
  const auto bits = static_cast<UInt128>(value ^ kInt128Min);
  std::string text;
  for (int i = 0; i < 16; ++i) {
    if (i >= 4 && i <= 10 && i % 2 == 0) text += '-';
    appendHex(text, static_cast<uint8_t>(bits >> (120 - 8 * i)), "0123456789abcdef");
  }
  return text;
}

std::string blobText(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= ' ' && byte <= '~' && byte != '\\' && byte != '\'' && byte != '"') {
      text += static_cast<char>(byte);
    } else {
      appendHex(text += "\\x", byte, "0123456789ABCDEF");
    }
  }
  return text;
}

std::string integralText(Int128 value, const Type& type) {
  constexpr Int128 kInfiniteDate = std::numeric_limits<int32_t>::max();
  switch (type.id()) {
    case TypeId::Boolean:
      return value != 0 ? "true" : "false";
    case TypeId::Decimal:
      return decimalText(value, type);
    case TypeId::Date:
      return value == kInfiniteDate || value == -kInfiniteDate ? infinityText(value)
                                                               : dateText(value);
    case TypeId::Time:
      return clockText(value, 6);
    case TypeId::TimestampS:
      return timestampText(value, 0);
    case TypeId::TimestampMs:
      return timestampText(value, 3);
    case TypeId::Timestamp:
      return timestampText(value, 6);
    case TypeId::TimestampNs:
      return timestampText(value, 9);
    case TypeId::TimestampTz:
      return timestampText(value, 6, "+00");
    case TypeId::Interval:
      return intervalText(value);
    case TypeId::Uuid:
      return uuidText(value);
    case TypeId::Enum:
      return type.labels().at(static_cast<size_t>(value));
    default:
      return toString(value);
  }
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): types nest.
std::string toString(const Scalar& value, const Type& type) {
  if (const auto* integer = std::get_if<Int128>(&value)) return integralText(*integer, type);
  if (const auto* real = std::get_if<double>(&value)) {
    return type.id() == TypeId::Float ? floatingText(static_cast<float>(*real))
                                      : floatingText(*real);
  }
  if (isNull(value)) return "NULL";
  const auto& bytes = std::get<std::string>(value);
  if (!type.isNested()) return type.isText() ? bytes : blobText(bytes);
  std::string text;
  size_t position = 0;
  for (const Scalar& item : unpackScalars(bytes, type)) {
    text += concat(position == 0 ? "" : ", ", toString(item, type.itemType(position)));
    ++position;
  }
  return type.id() == TypeId::Struct ? concat('(', text, ')') : concat('[', text, ']');
}

}  // namespace kiln
