#include "QueryEngine/Import/Builder/Overloads.h"

#include <algorithm>
#include <map>

#include "QueryEngine/Import/Builder/ResultTypes.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "Shared/Packed.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using Arguments = std::vector<TypedOperand>;

bool isOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

[[noreturn]] void refuseArguments(const std::string& function, const Arguments& args) {
  const auto typeName = [](const TypedOperand& arg) { return arg.type().name(); };
  const std::string what =
      concat('"', function, "\" does not take (", join(args, ", ", typeName), ')');
  for (const TypedOperand& arg : args) {
    if (arg.type().id() == TypeId::Other)
      throw UnsupportedError(concat(what, ", a type Kiln lacks"));
  }
  throw InputError(what);
}

ExprPtr callWith(const std::string& function, const Type& result, const Arguments& args,
                 FunctionRef<Type(size_t)> parameter) {
  std::vector<ExprPtr> cast;
  for (size_t i = 0; i < args.size(); ++i) cast.push_back(castTo(args[i].expr, parameter(i)));
  return call(function, result, std::move(cast));
}

ExprPtr callWithAll(const std::string& function, const Type& result, const Arguments& args,
                    const Type& parameter) {
  return callWith(function, result, args, [&](size_t) { return parameter; });
}

Type requireCommonType(const std::string& function, const Arguments& args) {
  const std::optional<Type> type = commonType(args);
  if (!type) refuseArguments(function, args);
  return *type;
}

/// A result stays within 18 digits if its operands do, and can then overflow.
ExprPtr decimalArithmetic(const std::string& function, const Arguments& args) {
  constexpr int kNarrow = 18;
  constexpr int kWidest = 38;
  const Type a = asDecimal(args[0].type());
  const Type b = asDecimal(args[1].type());
  const bool multiplies = function == "*";
  const int scale = multiplies ? a.scale() + b.scale() : std::max(a.scale(), b.scale());
  const int whole = std::max(a.precision() - a.scale(), b.precision() - b.scale());
  int digits =
      multiplies ? a.precision() + b.precision() : whole + scale + (function == "%" ? 0 : 1);
  if (function == "%" && digits > kWidest) {
    return callWithAll(function, TypeId::Double, args, TypeId::Double);
  }
  if (scale > kWidest) refuseArguments(function, args);
  const bool staysNarrow = function != "%" && std::max(a.precision(), b.precision()) <= kNarrow &&
                           (!multiplies || scale < kNarrow);
  digits = std::min(digits, staysNarrow ? kNarrow : kWidest);
  const Type result = Type::decimal(digits, scale);
  if (!multiplies) return callWithAll(function, result, args, result);
  return callWith(function, result, args, [&](size_t i) { return i == 0 ? a : b; });
}

/// Null unless both operands are numbers.
ExprPtr arithmetic(const std::string& function, Arguments args) {
  const std::optional<Type> type = commonType(args);
  if (!type || !type->isNumeric()) return nullptr;
  const bool isDecimal = type->id() == TypeId::Decimal;
  if (!type->isFloating() && (function == "/" || (function == "//" && isDecimal))) {
    return callWithAll(function, TypeId::Double, args, TypeId::Double);
  }
  if (!isDecimal) return callWithAll(function, *type, args, *type);
  for (TypedOperand& arg : args) {
    if (!arg.type().isNumeric()) arg.expr = castTo(arg.expr, *type);
  }
  return decimalArithmetic(function, args);
}

ExprPtr caseForm(const Arguments& args) {
  const auto isCondition = [&](size_t i) { return i % 2 == 0 && i + 1 < args.size(); };
  Arguments results;
  for (size_t i = 0; i < args.size(); ++i) {
    if (!isCondition(i)) {
      results.push_back(args[i]);
    } else if (!castsImplicitly(args[i], TypeId::Boolean)) {
      refuseArguments("case", args);
    }
  }
  const Type type = requireCommonType("case", results);
  return callWith("case", type, args,
                  [&](size_t i) { return isCondition(i) ? Type(TypeId::Boolean) : type; });
}

/// The type that `arg` takes as a parameter, if it can be one.
std::optional<Type> parameterType(const TypeSignature::Choices& choices, const TypedOperand& arg) {
  if (choices.covers(arg.type())) return arg.type();
  if (arg.type().isTimestamp() && arg.type() != TypeId::TimestampTz &&
      choices.covers(TypeId::Timestamp))
    return TypeId::Timestamp;
  if (arg.type().id() == TypeId::Array && choices.covers(TypeId::List))
    return Type::list(arg.type().element());
  for (const std::string_view word : splitText(choices.text, "|")) {
    auto type = word == "float" ? Type(TypeId::Double) : findType(word);
    if (type && castsImplicitly(arg, *type)) return type;
  }
  return std::nullopt;
}

/// The types that the arguments take for this signature, if they can.
std::optional<std::vector<Type>> parameterTypes(const TypeSignature& signature,
                                                const Arguments& args) {
  if (!signature.takes(args.size())) return std::nullopt;
  Arguments alike;
  for (size_t i = 0; i < args.size(); ++i) {
    if (i == 0 || signature.parameter(i).isSame()) alike.push_back(args[i]);
  }
  if (alike.size() > 1) {
    const std::optional<Type> shared = commonType(alike);
    if (!shared) return std::nullopt;
    alike[0] = {castTo(args[0].expr, *shared)};
  }
  std::vector<Type> types;
  for (size_t i = 0; i < args.size(); ++i) {
    const TypeSignature::Choices& choices = signature.parameter(i);
    const std::optional<Type> type =
        choices.isSame() ? types[0] : parameterType(choices, i == 0 ? alike[0] : args[i]);
    if (!type) return std::nullopt;
    types.push_back(*type);
  }
  return types;
}

/// A call of the overload that needs the fewest casts.
ExprPtr tabled(FunctionKind kind, const std::string& function, Arguments args) {
  static constexpr const char* kKinds[] = {"function", "aggregate", "window function"};
  const auto rows = overloadsOf(function);
  if (rows.empty() || rows[0]->kind != kind) {
    throw UnsupportedError(
        concat("Kiln has no ", kKinds[static_cast<int>(kind)], " \"", function, '"'));
  }
  ExprPtr lambda;
  if (args.size() > 1 && args.back().expr->isCall(kLambdaFunction)) {
    lambda = args.back().expr;
    args.pop_back();
  }
  ExprPtr best;
  size_t fewestCasts = args.size() + 1;
  for (const Overload* row : rows) {
    const auto types = row->has(Fact::OneType)
                           ? std::vector(args.size(), requireCommonType(function, args))
                           : parameterTypes(row->signature, args);
    if (!types || !row->signature.takes(args.size())) continue;
    size_t casts = 0;
    for (size_t i = 0; i < args.size(); ++i) casts += (*types)[i] == args[i].type() ? 0 : 1;
    if (casts >= fewestCasts) continue;
    Candidate candidate{*row, function, args, *types, lambda};
    const std::optional<Type> result = resultType(candidate);
    if (!result) continue;
    fewestCasts = casts;
    std::vector<ExprPtr> cast;
    for (const Type& type : candidate.types) cast.push_back(castTo(args[cast.size()].expr, type));
    if (lambda) cast.push_back(candidate.lambda);
    // Many functions need a list to be a constant.
    if (row->emitter == "packValues" && std::ranges::all_of(cast, &Expr::isLiteral) &&
        result->isNested()) {
      std::vector<Scalar> items;
      for (const ExprPtr& item : cast) items.push_back(item->value);
      return literal(packScalars(items, *result), *result);
    }
    best = call(function, *result, std::move(cast));
  }
  if (!best) refuseArguments(function, args);
  return best;
}

}  // namespace

ExprPtr resolveCall(const std::string& function, Arguments args) {
  if (args.empty() || isOneOf(function, {"cast", "try_cast"})) refuseArguments(function, args);
  if (function == "case") return caseForm(args);
  if (function == "[]") {
    const TypeId whole = args[0].type().id();
    return tabled(FunctionKind::Scalar,
                  whole == TypeId::Map      ? "map_extract_value"
                  : whole == TypeId::Struct ? "struct_extract"
                                            : "array_extract",
                  args);
  }
  static const std::map<std::string_view, std::string> kSymbols{
      {"add", "+"}, {"subtract", "-"}, {"multiply", "*"}, {"divide", "//"}, {"mod", "%"}};
  const std::string& symbol = kSymbols.contains(function) ? kSymbols.at(function) : function;
  if (args.size() == 2 && isOneOf(symbol, {"+", "-", "*", "/", "//", "%"})) {
    if (ExprPtr expr = arithmetic(symbol, args)) return expr;
    if (symbol == "+" && args[1].type() == TypeId::Date) std::swap(args[0], args[1]);
  }
  if (isOneOf(function, {"floor", "ceil", "ceiling"}) && args[0].type().isInteger()) {
    args[0] = {castTo(args[0].expr, TypeId::Double)};
  }
  return tabled(FunctionKind::Scalar, function, args);
}

ExprPtr resolveAggregate(const std::string& function, const Arguments& args) {
  if (ExprPtr formula = formulaAggregate(function, args)) return formula;
  return tabled(FunctionKind::Aggregate, function, args);
}

ExprPtr resolveWindowFunction(const std::string& function, const Arguments& args) {
  return tabled(FunctionKind::Window, function, args);
}

ExprPtr resolveDeclaredCall(const std::string& function, const Arguments& args, const Type& type) {
  const ExprPtr result = callWith(function, type, args, [&](size_t i) { return args[i].type(); });
  if (isForeignCall(*result))
    throw UnsupportedError(
        concat("Kiln has no such function \"", function, "\" that gives ", type.name()));
  return result;
}

ExprPtr resolveTypedCall(const std::string& function, const Arguments& args,
                         const std::vector<Type>& types) {
  const std::span parameters(types.begin(), types.end() - 1);
  if (!std::ranges::equal(args, parameters, castsImplicitly)) refuseArguments(function, args);
  return callWith(function, types.back(), args, [&](size_t i) { return types[i]; });
}

}  // namespace kiln
