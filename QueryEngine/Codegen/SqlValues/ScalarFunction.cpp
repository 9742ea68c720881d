#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

#include <algorithm>
#include <array>
#include <unordered_map>

#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "Shared/Log.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// A bit for each `TypeId`.
using TypeSet = uint32_t;
constexpr TypeSet kSameAsFirst = 0;

TypeSet setOf(const Type& type) { return 1U << static_cast<unsigned>(type.id()); }

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(text);
  return parts;
}

bool isNamedBy(const Type& type, std::string_view word) {
  if (word == "any") return type.id() != TypeId::Other;
  if (word == "integer") return type.isInteger();
  if (word == "float") return type.isFloating();
  if (word == "number") return type.isNumeric();
  if (word == "timestamp") return type.isTimestamp();
  if (type.id() == TypeId::Decimal) return word == "DECIMAL";
  if (type.id() == TypeId::Enum) return word == "ENUM";
  if (type.id() == TypeId::TimestampTz) return word == "TIMESTAMPTZ";
  return word == type.name();
}

TypeSet parseTypes(std::string_view text) {
  if (text == "same") return kSameAsFirst;
  TypeSet set = 0;
  for (const std::string_view word : split(text, "|")) {
    const TypeSet before = set;
    for (int id = 0; id <= static_cast<int>(TypeId::Other); ++id) {
      const Type type(static_cast<TypeId>(id));
      if (isNamedBy(type, word)) set |= setOf(type);
    }
    KILN_CHECK(set != before);
  }
  return set;
}

class Overload {
 public:
  explicit Overload(const ScalarFunction& function) : function_(&function) {
    const std::vector<std::string_view> sides = split(function.signature, " -> ");
    std::string_view parameters = sides.front();
    repeats_ = parameters.ends_with("...");
    if (repeats_) parameters.remove_suffix(3);
    for (const std::string_view text : split(parameters, ", ")) {
      parameters_.push_back(parseTypes(text));
    }
    result_ = parseTypes(sides.back());
  }

  const ScalarFunction& function() const { return *function_; }

  bool fits(const FunctionCall& call) const {
    const size_t count = call.args.size();
    if (repeats_ ? count < parameters_.size() : count != parameters_.size()) return false;
    const auto allows = [&](TypeSet set, const Type& type) {
      return ((set == kSameAsFirst ? setOf(call[0].type()) : set) & setOf(type)) != 0;
    };
    for (size_t i = 0; i < count; ++i) {
      if (!allows(parameters_[std::min(i, parameters_.size() - 1)], call[i].type())) return false;
    }
    return allows(result_, call.type);
  }

 private:
  const ScalarFunction* function_;
  std::vector<TypeSet> parameters_;
  TypeSet result_ = 0;
  bool repeats_ = false;
};

using OverloadsByName = std::unordered_map<std::string_view, std::vector<Overload>>;

OverloadsByName indexFunctions() {
  OverloadsByName index;
  for (const FunctionFamily& family : functionFamilies()) {
    for (const ScalarFunction& function : family.functions) {
      const Overload overload(function);
      for (const std::string_view name : split(function.names, " ")) {
        index[name].push_back(overload);
      }
    }
  }
  return index;
}

std::string describe(const FunctionCall& call, std::string_view detail) {
  const std::string types =
      join(call.args, ", ", [](const SqlValue& arg) { return arg.type().name(); });
  const std::string what = call.name == "cast"
                               ? concat("a cast from ", types, " to ", call.type.name())
                               : concat("the function ", call.name, '(', types, ')');
  return detail.empty() ? what : concat(what, ' ', detail);
}

}  // namespace

std::span<const FunctionFamily> functionFamilies() {
  static const std::array kFamilies{
      FunctionFamily{"Comparisons", comparisonFunctions()},
      FunctionFamily{"Arithmetic", arithmeticFunctions()},
      FunctionFamily{"Rounding", roundingFunctions()},
      FunctionFamily{"Maths", mathsFunctions()},
      FunctionFamily{"Parts of dates and times", datePartFunctions()},
      FunctionFamily{"Arithmetic on dates and times", dateArithmeticFunctions()},
      FunctionFamily{"Strings", stringFunctions()},
      FunctionFamily{"Patterns", patternFunctions()},
      FunctionFamily{"Casts between numbers", numericCasts()},
      FunctionFamily{"Casts between dates and times", temporalCasts()},
      FunctionFamily{"From text", castsFromText()},
      FunctionFamily{"To text", conversionsToText()},
      FunctionFamily{"In plans only", partitionFunctions()},
  };
  return kFamilies;
}

Bounded FunctionCall::integer(size_t position) const {
  const SqlValue& value = args[position];
  return {value.facts.isPlainString() ? value.length : value.bits, value.facts.range};
}

Bounded FunctionCall::argument(Int128 value) const {
  const Range range{value, value};
  return {context.argument(narrowestInteger(range), value), range};
}

void FunctionCall::raiseIf(const Bool& condition, std::string message,
                           const SqlValue* culprit) const {
  const Bool fails = live & condition;
  if (!fails.isAlways(false)) context.raiseIf(fails, std::move(message), culprit);
}

Bounded FunctionCall::checked(const Bounded& value, const Range& allowed, std::string message,
                              const SqlValue* culprit) const {
  raiseIf(value.isOutside(allowed), std::move(message), culprit);
  return value.within(allowed);
}

Bounded FunctionCall::checked(IntOp op, const Bounded& a, const Bounded& b, const Range& allowed,
                              std::string message, const SqlValue* culprit) const {
  const std::optional<Range> exact = rangeOf(op, a.range(), b.range());
  const IrType type = narrowestInteger(allowed.unite(a.range()).unite(b.range()));
  if (exact && narrowestInteger(*exact).bits <= std::max(type.bits, 64)) {
    return checked(exactly(op, a, b), allowed, std::move(message), culprit);
  }
  const auto [bits, overflowed] = withOverflow(op, a.as(type), b.as(type));
  const Bounded result(bits, type == kI128 ? Range{kInt128Min, kInt128Max}  //
                                           : Range{INT64_MIN, INT64_MAX});
  raiseIf(overflowed | result.isOutside(allowed), std::move(message), culprit);
  return result.within(exact ? intersect(*exact, allowed) : allowed);
}

void FunctionCall::unsupported(std::string_view detail) const {
  throw UnsupportedError(describe(*this, detail));
}

void FunctionCall::refuseIf(const Bool& condition, std::string_view detail) const {
  const Bool refused = live & condition;
  if (!refused.isAlways(false)) context.refuseIf(refused, describe(*this, detail));
}

SqlValue FunctionCall::apply(Needs needs,
                             FunctionRef<SqlValue(const FunctionCall&)> function) const {
  if (needs == Needs::RawArguments) return function(*this);
  Bool anyNull = emitter().boolean(false);
  for (const SqlValue& arg : args) anyNull = anyNull | arg.isNull;
  if (anyNull.isAlways(true)) return SqlValue::null(emitter(), type);

  const auto run = [&](const Bool& isLive) {
    FunctionCall strict{context, name, type, {}, isLive};
    for (const SqlValue& arg : args) strict.args.push_back(decode(context, arg).assumeNotNull());
    return function(strict);
  };
  const Bool needed = live & !anyNull;
  if (needs == Needs::AnyBits) return run(needed).nullIf(anyNull);
  return computeIf(needed, [&] { return run(emitter().boolean(true)); }).nullIf(anyNull);
}

SqlValue FunctionCall::dispatch() const {
  if (name == "cast" && args.size() == 1) {
    if (args[0].type() == type) return args[0];
    if (args[0].isNull.isAlways(true)) return SqlValue::null(emitter(), type);
  }
  static const OverloadsByName kOverloads = indexFunctions();
  if (const auto found = kOverloads.find(name); found != kOverloads.end()) {
    for (const Overload& overload : found->second) {
      if (overload.fits(*this)) return apply(overload.function().needs, overload.function().emit);
    }
  }
  unsupported();
}

SqlValue FunctionCall::invoke(std::string_view function, const Type& result,
                              std::vector<SqlValue> arguments) const {
  return FunctionCall{context, function, result, std::move(arguments), live}.dispatch();
}

}  // namespace kiln
