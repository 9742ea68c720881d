#include <cstddef>

#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Comparison.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/PowersOfTen.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Intrinsics/Parse.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

using runtime::ParsedMoment;

std::string failure(const FunctionCall& call) {
  return concat("Could not convert string '{}' to ", call.type.name());
}

/// Calls a parser with the text, `options` and room for its result, whose address is returned.
Value parse(const FunctionCall& call, std::string_view parser,
            const std::vector<Operand>& options) {
  Emitter& emit = call.emitter();
  std::vector<Value> args{call[0].bits, call[0].length};
  call.context.countPass(call[0].facts.range.max * kBytewiseCost);
  if (call[0].facts.range.max > runtime::kLongestRun) {
    call.refuseIf(emit.callRuntime("kiln_may_parse_far", kI32, args) != 0,
                  "of hundreds of digits or spaces");
  }
  for (const Operand& option : options) {
    args.push_back(option.value.exists() ? option.value : emit.constant(kI32, option.constant));
  }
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

SqlValue textToFloat(const FunctionCall& call) {
  const bool isSingle = call.type.id() == TypeId::Float;
  const Value result = call.emitter().load(
      kF64, parse(call, "kiln_parse_float", {isSingle ? 1 : 0, powersOfTen(call.context)}));
  return SqlValue::floating(call.type, result.to(isSingle ? kF32 : kF64));
}

SqlValue textToBoolean(const FunctionCall& call) {
  const Bounded value(
      call.emitter().callRuntime("kiln_parse_boolean", kI32, {call[0].bits, call[0].length}),
      {-1, 1});
  return call.checked(value, {0, 1}, failure(call), call.args.data()).typed(call.type);
}

/// The fields of a `ParsedMoment`.
struct MomentFields {
  CivilDate date;
  Bounded nanos;
  Bounded offsetMinutes;

  static MomentFields at(const Value& address) {
    const auto field = [&](size_t offset, const Range& range) {
      return Bounded(address.emitter().load(narrowestInteger(range), address + offset), range);
    };
    return {{field(offsetof(ParsedMoment, year), {1, 9999}),
             field(offsetof(ParsedMoment, month), {1, 12}),
             field(offsetof(ParsedMoment, day), {1, 31})},
            field(offsetof(ParsedMoment, nanos), {0, kMicrosPerDay * 1000}),
            field(offsetof(ParsedMoment, offsetMinutes), {-960, 960})};
  }

  Bool isNoDate() const { return date.day > date.daysInMonth(); }
  Bounded localMicros() const {
    return Moment{date.daysSince1970(), nanos / 1000}.microsSince1970();
  }
};

SqlValue toMoment(const FunctionCall& call) {
  const Type& type = call.type;
  const MomentFields fields = MomentFields::at(parse(call, "kiln_parse_moment", {}));
  call.raiseIf(fields.isNoDate(), failure(call), call.args.data());
  if (type == TypeId::Date) return fields.date.daysSince1970().typed(type);
  const Bounded micros = fields.localMicros();
  if (type == TypeId::Timestamp) return micros.typed(type);
  if (type == TypeId::TimestampTz) {
    if (!call.context.timeZoneIsUtc()) call.unsupported("in a time zone other than UTC");
    return (micros - fields.offsetMinutes * kMicrosPerMinute).typed(type);
  }
  call.refuseIf(fields.offsetMinutes != 0, "of text with an offset");
  if (type != TypeId::TimestampNs)
    return call.invoke("cast", type, {micros.typed(TypeId::Timestamp)});
  const Bounded nanos = micros * 1000 + fields.nanos % 1000;
  constexpr Range kWellWithin{INT64_MIN + kMicrosPerDay * 1000, INT64_MAX - kMicrosPerDay * 1000};
  call.refuseIf(nanos.isOutside(kWellWithin), "of a moment near or past its limits");
  return nanos.within(kWellWithin).typed(type);
}

SqlValue readFormatted(const FunctionCall& call) {
  const auto& format = call.requireLiteral<std::string>(1);
  std::string unused = "YmdHMSf";
  for (size_t at = format.find('%'); at != std::string::npos; at = format.find('%', at + 1)) {
    if (std::erase(unused, format[at + 1]) == 0) call.unsupported("with this format");
  }
  const MomentFields fields =
      MomentFields::at(parse(call, "kiln_parse_formatted", {call[1].bits, call[1].length}));
  call.refuseIf(fields.isNoDate(), "of a day that its month lacks");
  return fields.localMicros().typed(call.type);
}

SqlValue toTime(const FunctionCall& call) {
  const Value nanos = call.emitter().load(kI64, parse(call, "kiln_parse_time", {}));
  return (Bounded(nanos, {0, kMicrosPerDay * 1000}) / 1000).typed(call.type);
}

SqlValue toInterval(const FunctionCall& call) {
  const Value bits = call.emitter().load(kI128, parse(call, "kiln_parse_interval", {}));
  return SqlValue::integer(call.type, bits, call.type.range());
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

}  // namespace

ScalarEmitters castsFromText() {
  return KILN_EMITTERS(toScaledInteger, textToFloat, textToBoolean, toMoment, toTime, toInterval,
                       readFormatted, toEnum, betweenEnums);
}

}  // namespace kiln
