#include "QueryEngine/Import/Substrait/Call.h"

#include <algorithm>

#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Import/Builder/Overloads.h"

namespace kiln::substrait {
namespace {

/// A TIMESTAMP at the start of its unit of `coarser`. Kiln's own cast takes the nearest.
ExprPtr floored(const ExprPtr& moment, const Type& coarser) {
  const bool hasNanos = moment->type == TypeId::TimestampNs;
  const ExprPtr count = op(hasNanos ? "epoch_ns" : "epoch_us", {moment});
  const ExprPtr unit = number(unitNanosOf(coarser) / (hasNanos ? 1 : 1000), TypeId::Int64);
  const ExprPtr start = op("-", {count, op("%", {op("+", {op("%", {count, unit}), unit}), unit})});
  return op("make_timestamp", {hasNanos ? op("//", {start, number(1000, TypeId::Int64)}) : start});
}

}  // namespace

Call::Call(const Message& function, const Declarations& declarations,
           FunctionRef<ExprPtr(const Message&)> translate)
    : name(declarations.functionName(function["function_reference"])),
      isDataFusion(declarations.isDataFusion()),
      options_(function.all("options")) {
  for (const Message& argument : function.all("arguments")) {
    const Message& given = argument.choice();
    if (given.name() == "type") refuse("function ", name, " with a type as an argument");
    if (given.name() == "enum") {
      words.push_back(lowerCase(given.text));
    } else {
      args.push_back(translate(given));
    }
  }
  if (!function["arguments"]) {
    for (const Message& value : function.all("args")) args.push_back(translate(value));
  }
  if (const Message& type = function["output_type"]) declared = declarations.type(type);
}

std::string_view Call::option(std::string_view option,
                              std::initializer_list<std::string_view> offered) {
  asked_.insert(option);
  for (const Message& given : options_) {
    if (lowerCase(given["name"].text) != option) continue;
    for (const Message& preference : given.all("preference")) {
      const auto* found = std::ranges::find(offered, lowerCase(preference.text));
      if (found != offered.end()) return *found;
    }
    given.require("preference");
    refuse("function ", name, " with the option ", option, " = ",
           join(given.all("preference"), " or ", [](const Message& each) { return each.text; }));
  }
  return *offered.begin();
}

void Call::takes(size_t least, size_t most, size_t enums) const {
  if (args.size() < least || args.size() > most || words.size() != enums) unsupported();
}

void Call::unsupported() const {
  std::vector<std::string> shown = words;
  for (const ExprPtr& arg : args) shown.push_back(arg->type.name());
  refuse("function ", name, '(', join(shown, ", ", std::identity()), ')');
}

ExprPtr Call::finish(FunctionRef<ExprPtr()> formula) {
  ExprPtr value;
  try {
    value = formula();
  } catch (const InputError& error) {
    refuse("function ", name, " here: ", error.what());
  }
  // What a formula does that has no say in these.
  if (!asked_.contains("overflow")) option("overflow", {"error"});
  if (!asked_.contains("rounding")) option("rounding", {"tie_to_even"});
  if (!asked_.contains("case_sensitivity")) option("case_sensitivity", {"case_sensitive"});
  for (const Message& given : options_) {
    if (!asked_.contains(lowerCase(given["name"].text)))
      refuse("function ", name, " with the option ", given["name"].text);
  }
  const bool differs = declared && withNames(value->type, nullptr) != *declared;
  return differs ? converted(value, *declared) : value;
}

ExprPtr op(const std::string& function, const Exprs& args) {
  std::vector<TypedOperand> operands;
  for (const ExprPtr& arg : args) {
    // A NULL without a type has become an INTEGER.
    operands.push_back({arg, arg->isLiteral() && isNull(arg->value) && arg->type == TypeId::Int32});
  }
  return resolveCall(function, std::move(operands));
}

ExprPtr number(Int128 value, const Type& type) {
  return castTo(literal(value, TypeId::Int128), type);
}

ExprPtr unless(const ExprPtr& condition, const ExprPtr& instead, const ExprPtr& value) {
  return op("case", {condition, castTo(instead, value->type), value});
}

ExprPtr failure(std::string message, const Type& type) {
  return call("error", type, {literal(std::move(message), TypeId::Varchar)});
}

ExprPtr junction(const std::string& function, const Exprs& operands) {
  Exprs flat;
  for (const ExprPtr& operand : operands) {
    const Exprs parts = operand->isCall(function) ? operand->args : Exprs{operand};
    flat.insert(flat.end(), parts.begin(), parts.end());
  }
  if (flat.empty()) return literal(Int128{function == "and" ? 1 : 0}, TypeId::Boolean);
  const ExprPtr all = op(function, flat);
  return flat.size() == 1 ? all->args[0] : all;
}

ExprPtr converted(const ExprPtr& value, const Type& type) {
  const Type& from = value->type;
  if (from == type) return value;
  if (from.isNested() && type.isNested()) {
    return castTo(castTo(castTo(value, withNames(from, nullptr)), withNames(type, nullptr)), type);
  }
  if (from.isTimestamp() && from != TypeId::TimestampTz && type.isTimestamp() &&
      unitNanosOf(from) < unitNanosOf(type)) {
    return type == TypeId::TimestampTz ? converted(floored(value, type), type)
                                       : castTo(floored(value, type), type);
  }
  // Whatever the session's time zone is.
  const bool leavesZone = from == TypeId::TimestampTz &&
                          (type.isTimestamp() || type == TypeId::Date || type == TypeId::Time);
  if (leavesZone || (type == TypeId::TimestampTz && (from.isTimestamp() || from == TypeId::Date))) {
    const ExprPtr moment = leavesZone ? value : castTo(value, TypeId::Timestamp);
    return castTo(op("timezone", {literal("UTC", TypeId::Varchar), moment}), type);
  }
  const bool hasFraction = from.isFloating() || from.scale() > 0;
  const ExprPtr cast = castTo(value, type);
  return hasFraction && type.isInteger() && !cast->isLiteral() ? castTo(op("trunc", {value}), type)
                                                               : cast;
}

}  // namespace kiln::substrait
