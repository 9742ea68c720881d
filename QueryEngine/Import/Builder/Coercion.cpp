#include "QueryEngine/Import/Builder/Coercion.h"

#include <algorithm>

#include "QueryEngine/Import/Builder/Constants.h"

namespace kiln {
namespace {

constexpr int kMostDecimalDigits = 38;

Type commonInteger(const Type& a, const Type& b) {
  using enum TypeId;
  const Range both = a.range().unite(b.range());
  if (a.range() == both) return a;
  if (b.range() == both) return b;
  for (const Type type : {Int16, Int32, Int64}) {
    if (type.range().contains(both)) return type;
  }
  return TypeId::Int128;
}

Type commonNumber(const Type& a, const Type& b) {
  if (a.isFloating() || b.isFloating()) {
    return a == TypeId::Double || b == TypeId::Double ? TypeId::Double : TypeId::Float;
  }
  if (a.isInteger() && b.isInteger()) return commonInteger(a, b);
  const Type x = asDecimal(a);
  const Type y = asDecimal(b);
  const int scale = std::max(x.scale(), y.scale());
  const int whole = std::max(x.precision() - x.scale(), y.precision() - y.scale());
  return Type::decimal(std::min(whole + scale, kMostDecimalDigits), scale);
}

/// Points in time, from the coarsest; -1 for other types.
int fineness(const Type& type) {
  if (type == TypeId::Date) return 0;
  return type.isTimestamp() ? static_cast<int>(type.id()) : -1;
}

std::optional<Type> commonOfTwo(const Type& a, const Type& b) {
  const auto isText = [](const Type& type) { return type.isString() || type.id() == TypeId::Enum; };
  if (a == b) return a;
  if (a.isNumeric() && b.isNumeric()) return commonNumber(a, b);
  if (fineness(a) >= 0 && fineness(b) >= 0) return fineness(a) > fineness(b) ? a : b;
  if (isText(a) && isText(b)) return TypeId::Varchar;
  return std::nullopt;
}

bool adaptsTo(const TypedOperand& operand, const Type& type) {
  if (!operand.adapts) return false;
  if (isNull(operand.expr->value)) return true;
  // A string that is no label of an ENUM is compared with it as a string.
  if (operand.type().isString() && type.id() != TypeId::Enum) return true;
  return (type.isInteger() || type.id() == TypeId::Enum) && convertLiteral(*operand.expr, type);
}

}  // namespace

Type asDecimal(const Type& type) {
  if (!type.isInteger()) return type;
  const auto digits = static_cast<int>(toString(type.range().max).size());
  return Type::decimal(std::min(digits, kMostDecimalDigits), 0);
}

std::optional<Type> commonType(std::span<const TypedOperand> operands) {
  const auto firmness = [](const TypedOperand& operand) {
    if (!operand.adapts) return 3;
    if (isNull(operand.expr->value)) return 0;
    return operand.type().isString() ? 1 : 2;
  };
  std::optional<Type> type = std::ranges::max(operands, {}, firmness).type();
  for (const bool adapts : {false, true}) {
    for (const TypedOperand& operand : operands) {
      if (!type || operand.adapts != adapts || adaptsTo(operand, *type)) continue;
      type = commonOfTwo(*type, operand.type());
    }
  }
  return type;
}

bool castsImplicitly(const TypedOperand& operand, const Type& type) {
  return adaptsTo(operand, type) || commonOfTwo(operand.type(), type) == type;
}

ExprPtr castTo(const ExprPtr& expr, const Type& type) {
  if (expr->type == type) return expr;
  const ExprPtr converted = expr->isLiteral() ? convertLiteral(*expr, type) : nullptr;
  return converted ? converted : call("cast", type, {expr});
}

}  // namespace kiln
