#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"

namespace kiln {
namespace {

std::string describe(const FunctionCall& call, std::string_view detail) {
  const std::string types =
      join(call.args, ", ", [](const SqlValue& arg) { return arg.type().name(); });
  const std::string what = call.name == "cast"
                               ? concat("a cast from ", types, " to ", call.type.name())
                               : concat("the function ", call.name, '(', types, ')');
  return detail.empty() ? what : concat(what, ' ', detail);
}

/// The call with each entry of a coded argument in turn as a literal.
// NOLINTNEXTLINE(misc-no-recursion): once for each such argument.
SqlValue withEachEntry(const FunctionCall& call, size_t position) {
  Emitter& emit = call.emitter();
  const SqlValue& coded = call[position];
  MergedValue result(call.context);
  emit.block([&](Label end) {
    for (uint64_t code = 0; code < coded.facts.dictionary->rows(); ++code) {
      emit.block([&](Label other) {
        emit.jumpIf(coded.isNull | (coded.bits != code), other);
        FunctionCall known = call;
        known.args[position] =
            literalValue(call.context, coded.facts.dictionary->at(code), coded.type());
        result.assign(known.dispatch());
        emit.jump(end);
      });
    }
    result.assign(SqlValue::null(emit, call.type));
  });
  return result.result();
}

/// The position of an argument for that, if those together have few enough values.
std::optional<size_t> argumentToSpellOut(const FunctionCall& call, const Overload& row) {
  constexpr uint64_t kMostCopies = 32;
  constexpr Fact kByPosition[] = {Fact::FirstIsLiteral, Fact::SecondIsLiteral,
                                  Fact::ThirdIsLiteral};
  std::optional<size_t> found;
  uint64_t copies = 1;
  for (size_t i = 0; i < std::min(std::size(kByPosition), call.args.size()); ++i) {
    if (!row.has(kByPosition[i]) || !call[i].facts.isCoded() || !call[i].type().isText()) continue;
    copies *= call[i].facts.dictionary->rows();
    found = i;
  }
  return copies <= kMostCopies ? found : std::nullopt;
}

}  // namespace

Bounded FunctionCall::integer(size_t position) const {
  const SqlValue& value = args[position];
  return {value.facts.isPlainString() ? value.length : value.bits, value.facts.range};
}

SqlValue FunctionCall::ofType(const SqlValue& value, const Type& wanted) const {
  if (value.type() == wanted || (value.type().isText() && wanted.isText())) return value.as(wanted);
  if (value.isNull.isAlways(true)) return SqlValue::null(emitter(), wanted);
  unsupported(concat("with ", value.type().name(), " for ", wanted.name()));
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
  throw notSupported(describe(*this, detail));
}

void FunctionCall::refuseIf(const Bool& condition, std::string_view detail) const {
  const Bool refused = live & condition;
  if (!refused.isAlways(false)) context.refuseIf(refused, describe(*this, detail));
}

SqlValue FunctionCall::apply(Fact facts,
                             FunctionRef<SqlValue(const FunctionCall&)> function) const {
  if (facts == Fact::Raw) return function(*this);
  Bool anyNull = emitter().boolean(false);
  for (const SqlValue& arg : args) anyNull = anyNull | arg.isNull;
  if (anyNull.isAlways(true)) return SqlValue::null(emitter(), type);

  const auto run = [&](const Bool& isLive) {
    FunctionCall strict{context, name, type, {}, isLive, lambda};
    for (const SqlValue& arg : args) strict.args.push_back(decode(context, arg).assumeNotNull());
    return function(strict);
  };
  const Bool needed = live & !anyNull;
  if (facts == Fact::Cheap) return run(needed).nullIf(anyNull);
  return computeIf(needed, [&] { return run(emitter().boolean(true)); }).nullIf(anyNull);
}

SqlValue FunctionCall::dispatch() const {
  if (name == "cast" && args.size() == 1) {
    if (args[0].type() == type) return args[0];
    if (args[0].isNull.isAlways(true)) return SqlValue::null(emitter(), type);
  }
  static const auto kEmitters =
      byName({comparisonFunctions(), arithmeticFunctions(), roundingFunctions(),
              mathsFunctions(),      datePartFunctions(),   dateArithmeticFunctions(),
              stringFunctions(),     patternFunctions(),    regexFunctions(),
              numericCasts(),        temporalCasts(),       castsFromText(),
              conversionsToText(),   partitionFunctions(),  nestedFunctions(),
              listFolds(),           listSetFunctions(),    captureFunctions(),
              hashFunctions(),       jsonFunctions(),       formatFunctions(),
              statisticFormulas()});
  std::vector<Type> types;
  for (const SqlValue& arg : args) types.push_back(arg.type());
  const Overload* row = findOverload(FunctionKind::Scalar, name, types, type);
  if (row == nullptr) unsupported();
  if (const auto position = argumentToSpellOut(*this, *row)) return withEachEntry(*this, *position);
  const Fact strict = row->has(Fact::Cheap) ? Fact::Cheap : Fact::None;
  return apply(row->has(Fact::Raw) ? Fact::Raw : strict, kEmitters.at(row->emitter)).as(type);
}

SqlValue FunctionCall::invoke(std::string_view function, const Type& result,
                              std::vector<SqlValue> arguments) const {
  return FunctionCall{context, function, result, std::move(arguments), live}.dispatch();
}

}  // namespace kiln
