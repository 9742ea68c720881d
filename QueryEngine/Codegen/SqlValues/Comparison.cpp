#include "QueryEngine/Codegen/SqlValues/Comparison.h"

#include <cmath>

#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"

namespace kiln {
namespace {

Bool isNan(const SqlValue& value) {
  if (!value.constant) return value.bits != value.bits;
  return value.emitter().boolean(std::isnan(std::get<double>(*value.constant)));
}

/// Whether comparing the two reads the bytes of strings.
bool comparesBytes(const SqlValue& a, const SqlValue& b) {
  if (!a.type().isString()) return false;
  if (a.facts.isCoded()) return a.facts.dictionary != b.facts.dictionary && !b.constant;
  return !b.facts.isCoded() || !a.constant;
}

Bool equalStrings(ValueContext& context, const SqlValue& a, const SqlValue& b) {
  if (a.constant && !b.constant) return equalStrings(context, b, a);
  const std::string* text = literalText(b);
  if (text != nullptr && a.facts.isCoded()) {
    const CodeRange codes = codesEqualTo(*a.facts.dictionary, *text);
    const Int128 code = codes.begin == codes.end ? Int128{-1} : Int128{codes.begin};
    return a.bits == context.argument(a.bits.type(), code);
  }
  if (const auto packed = text != nullptr ? packShortString(*text) : std::nullopt) {
    return packShortString(a).bits() == context.argument(kI64, *packed);
  }
  const SqlValue x = decode(context, a);
  return equalBytes(context, x, decode(context, b));
}

Bool lessStrings(ValueContext& context, const SqlValue& a, const SqlValue& b) {
  if (const std::string* text = literalText(b); text != nullptr && a.facts.isCoded()) {
    const uint64_t firstNotLess = codesEqualTo(*a.facts.dictionary, *text).begin;
    return lessUnsigned(a.bits, context.argument(a.bits.type(), firstNotLess));
  }
  if (const std::string* text = literalText(a); text != nullptr && b.facts.isCoded()) {
    const uint64_t firstGreater = codesEqualTo(*b.facts.dictionary, *text).end;
    return !lessUnsigned(b.bits, context.argument(b.bits.type(), firstGreater));
  }
  const SqlValue x = decode(context, a);
  return lessBytes(context, x, decode(context, b));
}

bool comparesAsIntegers(const SqlValue& a, const SqlValue& b) {
  return a.type().isIntegral() || (a.facts.isCoded() && a.facts.dictionary == b.facts.dictionary);
}

/// DuckDB carries whole days and months upward, each toward zero, and then compares the fields.
SqlValue orderedInterval(const SqlValue& value) {
  const Interval interval = Interval::of(value);
  const Bounded days = interval.days + interval.micros / kMicrosPerDay;
  const Bounded months = interval.months + days / 30;
  return ((months * 64 + days % 30) * (Int128{1} << 38) + interval.micros % kMicrosPerDay)
      .typed(TypeId::Int128);
}

/// Flips all but the sign of a negative float's bits, so that they order as integers, or back.
Value flipNegative(const Value& bits) {
  return bits ^ shiftRightUnsigned(bits >> (bits.type().bits - 1), 1);
}

SqlValue orderedFloat(const SqlValue& value) {
  const bool isDouble = value.type().id() == TypeId::Double;
  const Type type = isDouble ? TypeId::Int64 : TypeId::Int32;
  const Int128 quietNan = isDouble ? 0x7FF8'0000'0000'0000 : 0x7FC0'0000;
  const Value bits = (value.bits + 0).bitcast(isDouble ? kI64 : kI32);  // -0.0 + 0 is 0.0.
  return SqlValue::integer(type, select(!isNan(value), flipNegative(bits), quietNan),
                           {-quietNan, quietNan});
}

using Test = Bool (*)(ValueContext&, const SqlValue&, const SqlValue&);

/// `test` of two values that may be NULL, in which case it is arbitrary.
Bool testSafely(const FunctionCall& call, Test test, const SqlValue& a, const SqlValue& b) {
  if (a.type().scale() != b.type().scale()) call.unsupported("with two scales");
  if (a.type().id() == TypeId::Enum && a.type() != b.type()) call.unsupported();
  const Bool anyNull = a.isNull | b.isNull;
  if (anyNull.isAlways(true)) return call.emitter().boolean(false);
  const auto run = [&] { return test(call.context, a.assumeNotNull(), b.assumeNotNull()); };
  if (!comparesBytes(a, b)) return run();
  return computeIf(call.live & !anyNull, [&] { return SqlValue::boolean(run()); }).isTrue();
}

SqlValue compare(const FunctionCall& call) {
  const bool isEquality = call.name == "=" || call.name == "<>";
  const bool swapped = call.name == ">" || call.name == "<=";
  const bool negated = call.name == "<>" || call.name == "<=" || call.name == ">=";
  const Bool holds = testSafely(call, isEquality ? equalValues : lessValues, call[swapped ? 1 : 0],
                                call[swapped ? 0 : 1]);
  return SqlValue::boolean(negated ? !holds : holds).nullIf(call[0].isNull | call[1].isNull);
}

SqlValue distinct(const FunctionCall& call) {
  const Bool equal = testSafely(call, equalValues, call[0], call[1]);
  const Bool same =
      Bool(select(call[0].isNull | call[1].isNull, call[0].isNull & call[1].isNull, equal));
  return SqlValue::boolean(call.name == "not_distinct" ? same : !same);
}

/// Skips NULLs.
SqlValue extreme(const FunctionCall& call) {
  const bool least = call.name == "least";
  SqlValue best = call[0];
  for (size_t i = 1; i < call.args.size(); ++i) {
    const SqlValue& next = call[i];
    const Bool beats = testSafely(call, lessValues, least ? next : best, least ? best : next);
    const bool nullable = best.facts.nullable && next.facts.nullable;
    best = choose(call.context, best.isNull | ((!next.isNull) & beats), next, best);
    if (!nullable) best = best.assumeNotNull();
  }
  best.facts.type = call.type;
  return best;
}

SqlValue isNullTest(const FunctionCall& call) { return SqlValue::boolean(call[0].isNull); }
SqlValue logicalNot(const FunctionCall& call) { return SqlValue::boolean(call[0].bits == 0); }

/// What DuckDB's optimizer leaves of `x * 0`: the first argument, unless another is NULL.
SqlValue constantOrNull(const FunctionCall& call) {
  SqlValue result = call[0];
  for (const SqlValue& arg : call.args) result = result.nullIf(arg.isNull);
  return result;
}

SqlValue raiseError(const FunctionCall& call) {
  const auto* text = call.literal<std::string>(0);
  const SqlValue message = decode(call.context, call[0]).assumeNotNull();
  call.raiseIf(!call[0].isNull, text != nullptr ? *text : "{}",
               text != nullptr ? nullptr : &message);
  return SqlValue::null(call.emitter(), call.type);
}

}  // namespace

ScalarEmitters comparisonFunctions() {
  return KILN_EMITTERS(compare, distinct, isNullTest, logicalNot, extreme, constantOrNull,
                       raiseError);
}

std::optional<int64_t> packShortString(std::string_view text) {
  if (text.size() > 7) return std::nullopt;
  uint64_t packed = uint64_t{text.size()} << 56;
  for (size_t i = 0; i < text.size(); ++i)
    packed |= uint64_t{static_cast<uint8_t>(text[i])} << 8 * i;
  return static_cast<int64_t>(packed);
}

Bounded packShortString(const SqlValue& value) {
  return {value.emitter().callRuntime("kiln_pack_short", kI64, {value.bits, value.length}),
          {-1, Int128{1} << 59}};
}

Bool equalValues(ValueContext& context, const SqlValue& a, const SqlValue& b) {
  if (a.type().isFloating()) return (a.bits == b.bits) | (isNan(a) & isNan(b));
  if (!comparesAsIntegers(a, b)) return equalStrings(context, a, b);
  return Bounded(orderedInteger(a)) == Bounded(orderedInteger(b));
}

Bool lessValues(ValueContext& context, const SqlValue& a, const SqlValue& b) {
  if (a.type().isFloating()) {
    return isNan(b).isAlways(false) ? a.bits < b.bits : (!isNan(a)) & !(a.bits >= b.bits);
  }
  if (!comparesAsIntegers(a, b)) return lessStrings(context, a, b);
  return Bounded(orderedInteger(a)) < Bounded(orderedInteger(b));
}

SqlValue orderedInteger(const SqlValue& value) {
  if (!value.type().isFloating() && value.type().id() != TypeId::Interval) return value;
  SqlValue ordered = value.type().isFloating() ? orderedFloat(value) : orderedInterval(value);
  ordered.facts.nullable = value.facts.nullable;
  ordered.isNull = value.isNull;
  return ordered;
}

Value floatFromOrdered(const Value& bits, const Type& type) {
  return flipNegative(bits).bitcast(Facts{.type = type}.irType());
}

}  // namespace kiln
