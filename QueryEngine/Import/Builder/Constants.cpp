#include "QueryEngine/Import/Builder/Constants.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cmath>

#include "QueryEngine/Arrow/ArrowImport.h"
#include "Shared/Packed.h"

namespace kiln {
namespace {

bool isExactNumber(const Type& type) { return type.isNumeric() && !type.isFloating(); }

/// `value * times / over`, if that is a whole number within `type`.
ExprPtr scaledLiteral(Int128 value, Int128 times, Int128 over, const Type& type) {
  Int128 result = 0;
  if (value % over != 0 || __builtin_mul_overflow(value / over, times, &result)) return nullptr;
  return type.range().contains(result) ? literal(result, type) : nullptr;
}

ExprPtr floatLiteral(double value, const Type& type) {
  if (type == TypeId::Double) return literal(value, type);
  const auto narrow = static_cast<float>(value);
  return std::isinf(narrow) && !std::isinf(value) ? nullptr : literal(double{narrow}, type);
}

bool isMoment(const Type& type) { return type == TypeId::Date || type.isTimestamp(); }

ExprPtr fromInteger(Int128 value, const Type& from, const Type& to) {
  if (isExactNumber(from) && to.isFloating()) {
    return floatLiteral(static_cast<double>(value) / static_cast<double>(powerOfTen(from.scale())),
                        to);
  }
  if (isExactNumber(from) && isExactNumber(to)) {
    const int digits = to.scale() - from.scale();
    return scaledLiteral(value, powerOfTen(digits), powerOfTen(-digits), to);
  }
  if (!isMoment(from) || !isMoment(to)) return nullptr;
  const Int128 before = unitNanosOf(from);
  const Int128 after = unitNanosOf(to);
  return before > after ? scaledLiteral(value, before / after, 1, to)
                        : scaledLiteral(value, 1, after / before, to);
}

ExprPtr fromText(std::string_view text, const Type& to) {
  if (to.id() == TypeId::Enum) {
    const auto label = std::ranges::find(to.labels(), text);
    return label == to.labels().end() ? nullptr : literal(Int128{label - to.labels().begin()}, to);
  }
  const ExprPtr parsed = to.isNumeric() ? decimalLiteral(text) : dateLiteral(text);
  return parsed ? convertLiteral(*parsed, to) : nullptr;
}

/// By the fewest digits that stand for it, so that 0.1 is a tenth.
ExprPtr fromDouble(double value, const Type& to) {
  if (to.isFloating()) return floatLiteral(value, to);
  std::array<char, 48> digits{};
  const auto [end, error] =
      std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed);
  return error == std::errc() && to.isNumeric() ? fromText({digits.begin(), end}, to) : nullptr;
}

/// Structs go by position only where their casts do too.
ExprPtr fromPacked(const Expr& constant, const Type& to) {
  const Type& from = constant.type;
  const auto fits = [](const Field& a, const Field& b) {
    return a.name == b.name || a.name.empty() || b.name.empty();
  };
  if (from.id() != to.id() || from.arraySize() != to.arraySize() ||
      !std::ranges::equal(from.members(), to.members(), fits))
    return nullptr;
  std::vector<Scalar> items = unpackScalars(std::get<std::string>(constant.value), from);
  for (size_t i = 0; i < items.size(); ++i) {
    const ExprPtr item = convertLiteral(*literal(items[i], from.itemType(i)), to.itemType(i));
    if (!item) return nullptr;
    items[i] = item->value;
  }
  return literal(packScalars(items, to), to);
}

}  // namespace

ExprPtr decimalLiteral(std::string_view digits) {
  constexpr int kMostDigits = 38;
  const bool negative = digits.starts_with('-');
  if (negative) digits.remove_prefix(1);
  const size_t point = digits.find('.');
  Int128 value = 0;
  int precision = 0;
  for (size_t i = 0; i < digits.size(); ++i) {
    if (i == point) continue;
    if (digits[i] < '0' || digits[i] > '9' || ++precision > kMostDigits) return nullptr;
    value = value * 10 + (digits[i] - '0');
  }
  if (precision == 0) return nullptr;
  const int scale = point == std::string_view::npos ? 0 : precision - static_cast<int>(point);
  return literal(negative ? -value : value, Type::decimal(precision, scale));
}

ExprPtr dateLiteral(std::string_view text) {
  constexpr std::string_view kShape = "0000-00-00";
  const auto fits = [](char c, char shape) {
    return shape == '-' ? c == '-' : c >= '0' && c <= '9';
  };
  if (!std::ranges::equal(text, kShape, fits)) return nullptr;
  const auto number = [&](size_t start, size_t digits) {
    int value = 0;
    std::from_chars(&text[start], &text[start] + digits, value);
    return value;
  };
  const auto day = std::chrono::year(number(0, 4)) / number(5, 2) / number(8, 2);
  if (!day.ok()) return nullptr;
  return literal(Int128{std::chrono::sys_days(day).time_since_epoch().count()}, TypeId::Date);
}

ExprPtr convertLiteral(const Expr& constant, const Type& type) {
  if (constant.type == type || isNull(constant.value)) return literal(constant.value, type);
  if (const auto* integer = std::get_if<Int128>(&constant.value)) {
    return fromInteger(*integer, constant.type, type);
  }
  if (const auto* real = std::get_if<double>(&constant.value)) return fromDouble(*real, type);
  if (constant.type.isNested()) return fromPacked(constant, type);
  return constant.type.isText() ? fromText(std::get<std::string>(constant.value), type) : nullptr;
}

}  // namespace kiln
