#include <cstddef>

#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Comparison.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/PowersOfTen.h"
#include "QueryEngine/Runtime/Parse.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

using runtime::ParsedMoment;

std::string failure(const FunctionCall& call) {
  return concat("Could not convert string '{}' to ", call.type.name());
}

/// Calls a parser with the text, `options`, any `table` and room for its result, whose address is
/// returned.
Value parse(const FunctionCall& call, std::string_view parser, const std::vector<int>& options,
            const Value& table = {}) {
  Emitter& emit = call.emitter();
  std::vector<Value> args{call[0].bits, call[0].length};
  for (const int option : options) args.push_back(emit.constant(kI32, option));
  if (table.exists()) args.push_back(table);
  args.push_back(emit.stackBytes(sizeof(ParsedMoment)));
  const Value status = emit.callRuntime(parser, kI32, args);
  call.refuseIf(status == runtime::kUnusual, "of text in an unusual form");
  call.raiseIf(status == runtime::kMalformed, failure(call), call.args.data());
  return args.back();
}

SqlValue toScaledInteger(const FunctionCall& call) {
  const Range allowed = call.type.range();
  const Value result =
      parse(call, "kiln_parse_decimal", {call.type.scale(), allowed.min == 0 ? 1 : 0});
  const Int128 digits = call[0].facts.range.max + call.type.scale();
  const Int128 limit = digits <= 38 ? powerOfTen(static_cast<int>(digits)) : 0;
  const Bounded value(call.emitter().load(kI128, result),
                      digits <= 38 ? Range{-limit, limit} : Range{kInt128Min, kInt128Max});
  return call.checked(value, allowed, failure(call), call.args.data()).typed(call.type);
}

SqlValue toFloat(const FunctionCall& call) {
  const bool isSingle = call.type.id() == TypeId::Float;
  const Value result = call.emitter().load(
      kF64, parse(call, "kiln_parse_float", {isSingle ? 1 : 0}, powersOfTen(call.context)));
  return SqlValue::floating(call.type, result.to(isSingle ? kF32 : kF64));
}

SqlValue toBoolean(const FunctionCall& call) {
  const Bounded value(
      call.emitter().callRuntime("kiln_parse_boolean", kI32, {call[0].bits, call[0].length}),
      {-1, 1});
  return call.checked(value, {0, 1}, failure(call), call.args.data()).typed(call.type);
}

SqlValue toMoment(const FunctionCall& call) {
  const bool isZoned = call.type.id() == TypeId::TimestampTz;
  if (isZoned && !call.context.timeZoneIsUtc()) call.unsupported("in a time zone other than UTC");
  const Value result = parse(call, "kiln_parse_moment", {});
  const auto field = [&](size_t offset, const Range& range) {
    return Bounded(call.emitter().load(narrowestInteger(range), result + offset), range);
  };
  const CivilDate date{field(offsetof(ParsedMoment, year), {1, 9999}),
                       field(offsetof(ParsedMoment, month), {1, 12}),
                       field(offsetof(ParsedMoment, day), {1, 31})};
  call.raiseIf(date.day > date.daysInMonth(), failure(call), call.args.data());
  if (call.type.id() == TypeId::Date) return date.daysSince1970().typed(call.type);
  const Moment local{date.daysSince1970(),
                     field(offsetof(ParsedMoment, micros), {0, kMicrosPerDay})};
  if (!isZoned) return local.microsSince1970().typed(call.type);
  const Bounded offset = field(offsetof(ParsedMoment, offsetMinutes), {-960, 960});
  return (local.microsSince1970() - offset * kMicrosPerMinute).typed(call.type);
}

SqlValue toTime(const FunctionCall& call) {
  const Value micros = call.emitter().load(kI64, parse(call, "kiln_parse_time", {}));
  return SqlValue::integer(call.type, micros, call.type.range());
}

SqlValue toEnum(const FunctionCall& call) {
  const std::vector<std::string>& labels = call.type.labels();
  if (labels.empty()) call.unsupported();
  const ColumnPtr dictionary = makeDictionary(labels);
  std::vector<uint32_t> positions(labels.size());
  for (uint32_t i = 0; i < labels.size(); ++i)
    positions[codesEqualTo(*dictionary, labels[i]).begin] = i;
  const auto [code, found] = lookUp(call.context, dictionary, call[0]);
  call.raiseIf(!found, failure(call), call.args.data());
  Emitter& emit = call.emitter();
  const Value address = emit.element(constantArray(call.context, positions), kI32, code);
  return SqlValue::integer(call.type, emit.loadInvariant(kI32, address), call.type.range());
}

SqlValue betweenEnums(const FunctionCall& call) {
  return call.invoke("cast", call.type, {call.invoke("cast", TypeId::Varchar, call.args)});
}

constexpr ScalarFunction kFunctions[] = {
    {"cast", "VARCHAR -> integer|DECIMAL", Needs::Values, toScaledInteger},
    {"cast", "VARCHAR -> float", Needs::Values, toFloat},
    {"cast", "VARCHAR -> BOOLEAN", Needs::Values, toBoolean},
    {"cast", "VARCHAR -> DATE|TIMESTAMP|TIMESTAMPTZ", Needs::Values, toMoment},
    {"cast", "VARCHAR -> TIME", Needs::Values, toTime},
    {"cast", "VARCHAR -> ENUM", Needs::Values, toEnum},
    {"cast", "ENUM -> ENUM", Needs::Values, betweenEnums},
};

}  // namespace

std::span<const ScalarFunction> castsFromText() { return kFunctions; }

}  // namespace kiln
