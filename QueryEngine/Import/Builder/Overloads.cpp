#include "QueryEngine/Import/Builder/Overloads.h"

#include <algorithm>
#include <ranges>

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "QueryEngine/Plan/TypeNames.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using Arguments = std::vector<TypedOperand>;

bool isOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

std::vector<std::string_view> piecesOf(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> pieces;
  for (const auto piece : std::views::split(text, separator)) {
    pieces.emplace_back(piece.begin(), piece.end());
  }
  return pieces;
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

/// Null for a function that is not one of Expr.h's forms.
ExprPtr form(const std::string& function, const Arguments& args) {
  if (function == "case") return caseForm(args);
  if (isOneOf(function, {"and", "or", "not"})) {
    return resolveTypedCall(function, args, std::vector<Type>(args.size() + 1, TypeId::Boolean));
  }
  const bool tests = isOneOf(
      function, {"=", "<>", "<", "<=", ">", ">=", "is_distinct", "not_distinct", "in", "is_null"});
  if (!tests && !isOneOf(function, {"coalesce", "try", "least", "greatest"})) return nullptr;
  const Type type = requireCommonType(function, args);
  return callWithAll(function, tests ? Type(TypeId::Boolean) : type, args, type);
}

/// Matches a call with a row of the code generator's tables; see `ScalarFunction::signature`.
class SignatureMatch {
 public:
  SignatureMatch(std::string_view signature, const Arguments& args) : args_(args) {
    const std::vector<std::string_view> sides = piecesOf(signature, " -> ");
    const bool repeats = sides[0].ends_with("...");
    words_ = piecesOf(sides[0].substr(0, sides[0].size() - (repeats ? 3 : 0)), ", ");
    if (repeats && args.size() > words_.size()) words_.resize(args.size(), words_.back());
    if (words_.size() == args.size() && chooseParameters()) chooseResult(sides.back());
  }

  std::optional<Type> result;  ///< If it matches.
  std::vector<Type> parameters;
  int casts = 0;

 private:
  static bool covers(std::string_view word, const Type& type) {
    if (word == "integer") return type.isInteger();
    if (word == "float") return type.isFloating();
    if (word == "number") return type.isNumeric();
    if (word == "timestamp") return type.isTimestamp();
    if (word == "DECIMAL") return type.id() == TypeId::Decimal;
    if (word == "ENUM") return type.id() == TypeId::Enum;
    return word == "any" ? type.id() != TypeId::Other : findType(word) == type;
  }

  static std::optional<Type> choose(std::string_view choices, const TypedOperand& arg) {
    const std::vector<std::string_view> words = piecesOf(choices, "|");
    for (const std::string_view word : words) {
      if (covers(word, arg.type())) return arg.type();
    }
    for (const std::string_view word : words) {
      auto type = word == "float" ? Type(TypeId::Double) : findType(word);
      if (type && castsImplicitly(arg, *type)) return type;
    }
    return std::nullopt;
  }

  bool chooseParameters() {
    Arguments alike{args_[0]};
    for (size_t i = 1; i < args_.size(); ++i) {
      if (words_[i] == "same") alike.push_back(args_[i]);
    }
    const std::optional<Type> shared = commonType(alike);
    if (!shared) return false;
    for (size_t i = 0; i < args_.size(); ++i) {
      const TypedOperand arg =
          i == 0 && alike.size() > 1 ? TypedOperand{castTo(args_[0].expr, *shared)} : args_[i];
      const std::optional<Type> type = words_[i] == "same" ? parameters[0] : choose(words_[i], arg);
      if (!type) return false;
      parameters.push_back(*type);
      if (*type != args_[i].type()) ++casts;
    }
    return true;
  }

  /// Of several choices, the one that an argument has, or else the first.
  void chooseResult(std::string_view choices) {
    const std::vector<std::string_view> words = piecesOf(choices, "|");
    result = choices == "same" ? parameters[0] : findType(words[0]);
    for (const std::string_view word : words) {
      for (const Type& type : parameters) {
        if (findType(word) == type) result = type;
      }
    }
  }

  const Arguments& args_;
  std::vector<std::string_view> words_;
};

/// What the tables cannot say: that rounding takes digits off a DECIMAL.
Type roundedType(const std::string& function, const Arguments& args) {
  const Type& type = args[0].type();
  if (args.size() == 1) return Type::decimal(type.precision(), 0);
  const auto* digits = std::get_if<Int128>(&args[1].expr->value);
  if (digits == nullptr) throw InputError(concat(function, " of a DECIMAL needs constant digits"));
  return Type::decimal(type.precision(),
                       static_cast<int>(std::clamp<Int128>(*digits, 0, type.scale())));
}

ExprPtr tabled(const std::string& function, const Arguments& args) {
  bool known = false;
  std::optional<SignatureMatch> best;
  for (const FunctionFamily& family : functionFamilies()) {
    for (const ScalarFunction& overload : family.functions) {
      if (std::ranges::count(piecesOf(overload.names, " "), function) == 0) continue;
      known = true;
      const SignatureMatch match(overload.signature, args);
      if (match.result && (!best || match.casts < best->casts)) best.emplace(match);
    }
  }
  if (!known) throw UnsupportedError(concat("Kiln has no function \"", function, '"'));
  if (!best || function == "cast") refuseArguments(function, args);
  const bool rounds = isOneOf(function, {"round", "trunc", "floor", "ceil", "ceiling"}) &&
                      best->result->id() == TypeId::Decimal;
  return callWith(function, rounds ? roundedType(function, args) : *best->result, args,
                  [&](size_t i) { return best->parameters[i]; });
}

std::optional<Type> sumType(const Type& arg) {
  if (arg.isFloating()) return TypeId::Double;
  if (arg.id() == TypeId::Decimal) return Type::decimal(38, arg.scale());
  return arg.isInteger() || arg == TypeId::Boolean ? std::optional<Type>(TypeId::Int128)
                                                   : std::nullopt;
}

}  // namespace

ExprPtr resolveCall(const std::string& function, Arguments args) {
  if (args.empty()) refuseArguments(function, args);
  if (ExprPtr expr = form(function, args)) return expr;
  if (args.size() == 2 && isOneOf(function, {"+", "-", "*", "/", "//", "%"})) {
    if (ExprPtr expr = arithmetic(function, args)) return expr;
    if (function == "+" && args[1].type() == TypeId::Date) std::swap(args[0], args[1]);
  }
  if (isOneOf(function, {"floor", "ceil", "ceiling"}) && args[0].type().isInteger()) {
    args[0] = {castTo(args[0].expr, TypeId::Double)};
  }
  return tabled(function, args);
}

ExprPtr resolveAggregate(const std::string& function, const Arguments& args) {
  const auto own = [&](size_t i) { return args[i].type(); };
  const auto takes = [&](size_t count) {
    if (args.size() != count) refuseArguments(function, args);
  };
  if (isOneOf(function, {"count_star", "count"})) {
    takes(function == "count" ? 1 : 0);
    return callWith(function, TypeId::Int64, args, own);
  }
  if (isOneOf(function, {"sum", "avg"})) {
    takes(1);
    const std::optional<Type> total = sumType(own(0));
    if (!total) refuseArguments(function, args);
    return callWithAll(function, function == "sum" ? *total : Type(TypeId::Double), args,
                       own(0).isFloating() ? *total : own(0));
  }
  if (isOneOf(function, {"min", "max", "any_value", "first", "last", "arg_min", "arg_max"})) {
    takes(function.starts_with("arg_") ? 2 : 1);
    return callWith(function, own(0), args, own);
  }
  if (isOneOf(function, {"bool_and", "bool_or"})) {
    return resolveTypedCall(function, args, {TypeId::Boolean, TypeId::Boolean});
  }
  if (isOneOf(function, {"var_samp", "var_pop", "stddev_samp", "stddev_pop"})) {
    return resolveTypedCall(function, args, std::vector<Type>(2, TypeId::Double));
  }
  if (isOneOf(function, {"corr", "covar_samp", "covar_pop"})) {
    return resolveTypedCall(function, args, std::vector<Type>(3, TypeId::Double));
  }
  throw UnsupportedError(concat("The plan builder has no aggregate \"", function, '"'));
}

ExprPtr resolveTypedCall(const std::string& function, const Arguments& args,
                         const std::vector<Type>& types) {
  const std::span parameters(types.begin(), types.end() - 1);
  if (!std::ranges::equal(args, parameters, castsImplicitly)) refuseArguments(function, args);
  return callWith(function, types.back(), args, [&](size_t i) { return types[i]; });
}

}  // namespace kiln
