#include "QueryEngine/Import/Builder/Coercion.h"

#include <algorithm>

#include "QueryEngine/Import/Builder/Constants.h"
#include "QueryEngine/Optimizer/Nodes.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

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

std::optional<Type> commonOfTwo(const Type& a, const Type& b);

/// Members must have the same names in the same order, unless one struct has none.
std::optional<Type> commonNested(const Type& a, const Type& b) {
  const auto kindOf = [](const Type& type) {
    return type.id() == TypeId::Array ? TypeId::List : type.id();
  };
  if (kindOf(a) != kindOf(b) || a.members().size() != b.members().size()) return std::nullopt;
  std::vector<Field> members;
  for (const auto& [name, type] : a.members()) {
    const Field& other = b.members()[members.size()];
    const std::optional<Type> common = commonOfTwo(type, other.type);
    if (!common || (name != other.name && !name.empty() && !other.name.empty()))
      return std::nullopt;
    members.push_back({std::max(name, other.name), *common});
  }
  const Type& item = members[0].type;
  if (a.id() == TypeId::Struct) return Type::structure(members);
  if (a.id() == TypeId::Map) return Type::map(item.itemType(0), item.itemType(1));
  return a.arraySize() != 0 && a.arraySize() == b.arraySize() ? Type::array(item, a.arraySize())
                                                              : Type::list(item);
}

std::optional<Type> commonOfTwo(const Type& a, const Type& b) {
  const auto isText = [](const Type& type) { return type.isText() || type.id() == TypeId::Enum; };
  if (a == b) return a;
  if (a.isNested() && b.isNested()) return commonNested(a, b);
  if (a.isNumeric() && b.isNumeric()) return commonNumber(a, b);
  if (fineness(a) >= 0 && fineness(b) >= 0) return fineness(a) > fineness(b) ? a : b;
  if (isText(a) && isText(b)) return TypeId::Varchar;
  return std::nullopt;
}

bool adaptsTo(const TypedOperand& operand, const Type& type) {
  if (!operand.adapts) return false;
  if (isNull(operand.expr->value)) return true;
  if (operand.type().isNested()) return type.id() == TypeId::List;  // The empty list.
  // A string that is no label of an ENUM is compared with it as a string.
  if (operand.type().isString() && type.id() != TypeId::Enum) return !type.isNested();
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

void castToCommonTypes(std::span<Relation> inputs, Plan& plan) {
  std::vector<Type> types = typesOf(refsTo(inputs[0].columns, plan));
  for (const Relation& input : inputs.subspan(1)) {
    if (input.columns.size() != types.size()) {
      throw InputError(
          concat("one side has ", types.size(), " columns, and the other ", input.columns.size()));
    }
    for (size_t i = 0; i < types.size(); ++i) {
      const Type& other = plan.columns[input.columns[i]].type;
      const std::optional<Type> common = commonOfTwo(types[i], other);
      if (!common) {
        throw InputError(concat("column \"", plan.columns[inputs[0].columns[i]].name, "\" is ",
                                types[i].name(), " on one side, and ", other.name(),
                                " on the other"));
      }
      types[i] = *common;
    }
  }
  for (Relation& input : inputs) castColumns(input, types, plan);
}

void castColumns(Relation& input, const std::vector<Type>& types, Plan& plan) {
  std::vector<Compute::Definition> casts;
  for (size_t i = 0; i < types.size(); ++i) {
    ColumnId& column = input.columns[i];
    const ExprPtr value = castTo(plan.ref(column), types[i]);
    if (!value->isColumn())
      column =
          casts.emplace_back(plan.addColumn(plan.columns[column].name, types[i]), value).column;
  }
  input.node = optimizer::computed(std::move(input.node), std::move(casts));
}

}  // namespace kiln
