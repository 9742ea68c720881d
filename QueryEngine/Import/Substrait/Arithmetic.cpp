// Substrait's arithmetic differs from DuckDB's in its types, in dividing integers and decimals
// exactly, and in its options.

#include <algorithm>

#include "QueryEngine/Import/Builder/Coercion.h"
#include "QueryEngine/Import/Substrait/Call.h"

namespace kiln::substrait {
namespace {

constexpr int kMostDigits = 38;

ExprPtr huge(const ExprPtr& value) { return castTo(value, TypeId::Int128); }

ExprPtr unscaled(const ExprPtr& value) {
  if (value->isLiteral()) return literal(value->value, TypeId::Int128);
  return value->type.isInteger() ? huge(value) : call("unscaled", TypeId::Int128, {value});
}

/// `value`, with what `behaviour` says for a divisor of 0.
ExprPtr guardingZero(const Call& call, std::string_view behaviour, const ExprPtr& value) {
  const ExprPtr& divisor = call.args[1];
  const ExprPtr zero = number(0, divisor->type);
  if (behaviour == "ieee" || (divisor->isLiteral() && divisor->value != zero->value)) return value;
  const ExprPtr isZero = op("=", {divisor, zero});
  if (behaviour != "error") return unless(isZero, literal({}, value->type), value);
  return unless(op("and", {isZero, op("not", {op("is_null", {call.args[0]})})}),
                failure("Division by zero", value->type), value);
}

/// As the specification derives it.
Type decimalResult(std::string_view function, const Type& a, const Type& b) {
  const int wholeA = a.precision() - a.scale();
  const int wholeB = b.precision() - b.scale();
  int scale = std::max(a.scale(), b.scale());
  int digits =
      scale + (function == "modulus" ? std::min(wholeA, wholeB) : std::max(wholeA, wholeB) + 1);
  if (function == "multiply") {
    scale = a.scale() + b.scale();
    digits = a.precision() + b.precision() + 1;
  } else if (function == "divide") {
    scale = std::max(6, a.scale() + b.precision() + 1);
    digits = wholeA + b.precision() + scale;
  }
  if (digits > kMostDigits) scale = std::max(scale - (digits - kMostDigits), std::min(scale, 6));
  return Type::decimal(std::min(digits, kMostDigits), scale);
}

ExprPtr decimalArithmetic(Call& call, const std::string& symbol) {
  const ExprPtr a = castTo(call.args[0], asDecimal(call.args[0]->type));
  const ExprPtr b = castTo(call.args[1], asDecimal(call.args[1]->type));
  const bool isDeclared = call.declared && call.declared->id() == TypeId::Decimal;
  const Type type = isDeclared ? *call.declared : decimalResult(call.name, a->type, b->type);
  if (symbol == "/") return guardingZero(call, "error", exactQuotient(a, b, type));

  const int scale = symbol == "*" ? a->type.scale() + b->type.scale()
                                  : std::max(a->type.scale(), b->type.scale());
  if (scale > kMostDigits) call.unsupported();
  const Type wide = Type::decimal(kMostDigits, scale);
  if (symbol == "*")
    return castTo(kiln::call(symbol, type.scale() == scale ? type : wide, {a, b}), type);
  const auto holds = [&](const ExprPtr& operand) {
    return operand->type.precision() - operand->type.scale() <= type.precision() - scale;
  };
  const Type exact = type.scale() == scale && holds(a) && holds(b) ? type : wide;
  const ExprPtr value =
      castTo(kiln::call(symbol, exact, {castTo(a, exact), castTo(b, exact)}), type);
  return symbol == "%" ? guardingZero(call, "error", value) : value;
}

ExprPtr floatArithmetic(Call& call, const std::string& symbol, const Type& type) {
  call.option("overflow", {"silent"});
  ExprPtr value = op(symbol, {castTo(call.args[0], type), castTo(call.args[1], type)});
  if (symbol != "/") return value;
  call.option("on_domain_error", {"nan"});
  return guardingZero(call, call.option("on_division_by_zero", {"ieee", "null", "error"}), value);
}

ExprPtr integerRemainder(Call& call, const Type& type) {
  // In a wider type, the least value over -1 does not overflow.
  call.option("overflow", {"error", "silent", "saturate"});
  const bool isSafe = call.args[1]->isLiteral() && call.args[1]->value != Scalar(Int128{-1});
  const Type wide = isSafe ? type : TypeId::Int128;
  const ExprPtr divisor = castTo(call.args[1], wide);
  ExprPtr value = op("%", {castTo(call.args[0], wide), divisor});
  if (call.option("division_type", {"truncate", "floor"}) == "floor") {
    value = op("%", {op("+", {huge(value), huge(divisor)}), huge(divisor)});
  }
  return guardingZero(call, call.option("on_domain_error", {"error", "null"}), castTo(value, type));
}

ExprPtr integerArithmetic(Call& call, const std::string& symbol, const Type& type) {
  if (symbol == "%") return integerRemainder(call, type);
  const std::string function = symbol == "/" ? "//" : symbol;
  ExprPtr value =
      call.option("overflow", {"error", "silent", "saturate"}) == "error"
          ? op(function, {castTo(call.args[0], type), castTo(call.args[1], type)})
          : narrowed(call, op(function, {huge(call.args[0]), huge(call.args[1])}), type);
  if (symbol != "/") return value;
  call.option("on_domain_error", {"error", "null"});  // No other integers are outside the domain.
  return guardingZero(call, call.option("on_division_by_zero", {"error", "null", "nan"}), value);
}

}  // namespace

ExprPtr arithmetic(Call& call) {
  static const std::map<std::string_view, std::string> kSymbols{
      {"add", "+"}, {"subtract", "-"}, {"multiply", "*"}, {"divide", "/"}, {"modulus", "%"}};
  const std::string& symbol = kSymbols.at(call.name);
  std::vector<TypedOperand> operands{{call.args[0]}, {call.args[1]}};
  if (call.declared &&
      (call.declared->isFloating() || call.declared->isInteger() || symbol == "/")) {
    operands.push_back({literal({}, *call.declared)});
  }
  const std::optional<Type> type = commonType(operands);
  if (!type || !type->isNumeric()) call.unsupported();
  if (type->isFloating()) return floatArithmetic(call, symbol, *type);
  return type->isInteger() ? integerArithmetic(call, symbol, *type)
                           : decimalArithmetic(call, symbol);
}

ExprPtr wrapped(const ExprPtr& value, const Type& type) {
  const ExprPtr least = number(type.range().min, TypeId::Int128);
  const ExprPtr mask = number(static_cast<Int128>(type.range().span()), TypeId::Int128);
  return castTo(op("+", {op("&", {op("-", {value, least}), mask}), least}), type);
}

ExprPtr narrowed(Call& call, const ExprPtr& value, const Type& type) {
  const std::string_view overflow = call.option("overflow", {"error", "silent", "saturate"});
  if (overflow == "error") return castTo(value, type);
  if (overflow == "silent") return wrapped(value, type);
  const ExprPtr least = number(type.range().min, TypeId::Int128);
  const ExprPtr most = number(type.range().max, TypeId::Int128);
  return castTo(op("case", {op("<", {value, least}), least, op(">", {value, most}), most, value}),
                type);
}

ExprPtr exactQuotient(const ExprPtr& dividend, const ExprPtr& divisor, const Type& type) {
  const int shift = type.scale() + divisor->type.scale() - dividend->type.scale();
  if (shift > kMostDigits)
    refuse("division of ", dividend->type.name(), " by ", divisor->type.name(), " to ",
           type.name());
  const auto scaled = [](const ExprPtr& value, int digits) {
    return digits <= 0 ? unscaled(value)
                       : op("*", {unscaled(value), number(powerOfTen(digits), TypeId::Int128)});
  };
  const ExprPtr units = op("//", {scaled(dividend, shift), scaled(divisor, -shift)});
  return type.isInteger() ? castTo(units, type)
                          : call("*", type, {units, literal(Int128{1}, type)});
}

}  // namespace kiln::substrait
