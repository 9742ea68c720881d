#include <cstddef>

#include <map>

#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Comparison.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/PowersOfTen.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Codegen/SqlValues/TimeZone.h"
#include "QueryEngine/Intrinsics/Parse.h"
#include "Shared/Packed.h"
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
  call.refuseIf(status == runtime::kUnusual, "of text that is very long, or names a time zone");
  call.raiseIf(status == runtime::kMalformed, failure(call), call.args.data());
  return args.back();
}

SqlValue toScaledInteger(const FunctionCall& call) {
  const Range allowed = call.type.range();
  const bool takesHex = call.type.isInteger() && call.type != TypeId::Int128;
  const int mostWhole =
      call.type.isInteger() ? INT32_MAX : call.type.precision() - call.type.scale();
  const Value result =
      parse(call, "kiln_parse_decimal",
            {call.type.scale(), mostWhole, allowed.min == 0 ? 1 : 0, takesHex ? 1 : 0});
  const Bounded value(call.emitter().load(kI128, result), {kInt128Min, kInt128Max});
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
  Bounded laterDays;
  Bounded nanos;
  Bool hasOffset;
  Bounded offsetSeconds;
  Bounded infinity;

  static MomentFields at(const Value& address,
                         const Range& years = {-runtime::kFarthestYear, runtime::kFarthestYear}) {
    const auto field = [&](size_t offset, const Range& range) {
      return Bounded(address.emitter().load(narrowestInteger(range), address + offset), range);
    };
    return {
        {field(offsetof(ParsedMoment, year), years), field(offsetof(ParsedMoment, month), {1, 12}),
         field(offsetof(ParsedMoment, day), {1, 31})},
        field(offsetof(ParsedMoment, laterDays), {-7, 380}),
        field(offsetof(ParsedMoment, nanos), {0, kMicrosPerDay * 1000}),
        field(offsetof(ParsedMoment, hasOffset), {0, 1}) != 0,
        field(offsetof(ParsedMoment, offsetSeconds), {-400'000, 400'000}),
        field(offsetof(ParsedMoment, infinity), {-1, 1})};
  }

  Bool isNoDate() const { return date.day > date.daysInMonth(); }

  Bounded localMicros() const {
    return Moment{date.daysSince1970() + laterDays, nanos / 1000}.microsSince1970();
  }
  Bounded utcMicros() const { return localMicros() - offsetSeconds * kMicrosPerSecond; }

  Bounded utcNanos() const { return utcMicros() * 1000 + nanos % 1000; }

  /// `finite` as a DATE or a timestamp, or the infinity that the text spells.
  SqlValue typed(const FunctionCall& call, const Type& type, const Bounded& finite) const {
    // DuckDB counts nanoseconds from whole microseconds.
    constexpr Range kFiniteNanos{INT64_MIN / 1000 * 1000, INT64_MAX - 1};
    const bool isDate = type == TypeId::Date;
    const Range allowed = isDate                        ? kFiniteDates
                          : type == TypeId::TimestampNs ? kFiniteNanos
                                                        : kFiniteTimestamps;
    const Bounded value = call.checked(finite, allowed, failure(call), call.args.data());
    return select(infinity == 0, value, infinity * (isDate ? INT32_MAX : INT64_MAX)).typed(type);
  }
};

MomentFields parseMoment(const FunctionCall& call, std::string_view parser,
                         const std::vector<Operand>& options = {}) {
  const MomentFields fields = MomentFields::at(parse(call, parser, options));
  call.raiseIf(fields.isNoDate(), failure(call), call.args.data());
  return fields;
}

SqlValue toMoment(const FunctionCall& call) {
  const Type& type = call.type;
  if (type == TypeId::Date) {
    const MomentFields fields = parseMoment(call, "kiln_parse_date");
    return fields.typed(call, type, fields.date.daysSince1970());
  }
  const MomentFields fields =
      parseMoment(call, "kiln_parse_moment", {type == TypeId::TimestampTz ? 1 : 0});
  if (type == TypeId::TimestampNs) return fields.typed(call, type, fields.utcNanos());
  const SqlValue local = fields.typed(call, TypeId::Timestamp, fields.localMicros());
  if (type != TypeId::TimestampTz) return call.invoke("cast", type, {local});
  const TimeZone zone(call);
  if (zone.isUtc()) return fields.typed(call, type, fields.utcMicros());
  const Bounded unplaced = select(!fields.hasOffset, Bounded(local), 0);
  return fields.typed(call, type,
                      select(fields.hasOffset, fields.utcMicros(), zone.toMoment(unplaced)));
}

/// A format of `strptime` with one letter for each field.
std::string plainFormat(const FunctionCall& call, const std::string& format) {
  static const std::map<char, std::string_view> kShorthands{{'c', "%Y-%m-%d %H:%M:%S"},
                                                            {'x', "%Y-%m-%d"},
                                                            {'X', "%H:%M:%S"},
                                                            {'T', "%H:%M:%S"},
                                                            {'h', "%b"}};
  std::string plain;
  for (size_t at = 0; at < format.size(); ++at) {
    if (format[at] != '%') {
      plain += format[at];
      continue;
    }
    at += format[at + 1] == '-' ? 2 : 1;
    const char letter = at < format.size() ? format[at] : '?';
    plain += kShorthands.contains(letter) ? kShorthands.at(letter) : concat('%', letter);
  }
  std::string letters;
  for (size_t at = plain.find('%'); at != std::string::npos; at = plain.find('%', at + 2))
    letters += plain[at + 1];
  // A day is told in one of these ways. DuckDB has rules for a mix of them.
  const auto tellsDayBy = [&](std::string fields) {
    return std::ranges::all_of(letters, [&](char letter) {
      return std::string_view("HIMSgfnaApz%").find(letter) != std::string_view::npos ||
             std::erase(fields, letter) != 0;
    });
  };
  if (!std::ranges::any_of(std::array{"YymbBd", "Yyj", "YyUw", "YyWw", "GVu"}, tellsDayBy))
    call.unsupported("with this format");
  if (call.type == TypeId::TimestampTz && letters.find('z') == std::string::npos)
    call.unsupported("with an offset in only some formats");
  return plain;
}

SqlValue readInFormat(const FunctionCall& call, const Scalar& format, Label ifOther) {
  if (isNull(format)) call.unsupported("with a NULL format");
  const SqlValue fields =
      literalValue(call.context, plainFormat(call, std::get<std::string>(format)), TypeId::Varchar);
  const Value names = call.context.constantBytes(
      lowerCase(concat(join(monthNames(), " ", std::identity()), ' ',
                       join(weekdayNames(), " ", std::identity()), ' ')));
  Value parsed;
  const auto read = [&] {
    parsed = parse(call, "kiln_parse_formatted", {fields.bits, fields.length, names});
  };
  call.context.catchErrors(ifOther, read);
  const MomentFields moment = MomentFields::at(parsed, {0, 9999});
  if (call.name == "try_strptime") call.emitter().jumpIf(moment.isNoDate(), ifOther);
  call.raiseIf(moment.isNoDate(), failure(call), call.args.data());
  const auto finish = [&] {
    return moment.typed(call, call.type,
                        call.type == TypeId::TimestampNs
                            ? moment.utcNanos()
                            : moment.utcMicros() + Bounded(moment.nanos % 1000 >= 500));
  };
  if (call.name == "strptime") return finish();
  SqlValue value;
  call.context.catchErrors(ifOther, [&] { value = finish(); });
  return value;
}

/// By the first of the formats that fits.
SqlValue readFormatted(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  const auto& given = call.requireLiteral<std::string>(1);
  if (call[1].type().isNested() && !call[1].type().element().isText()) call.unsupported();
  const std::vector<Scalar> formats =
      call[1].type().isNested() ? unpackScalars(given, call[1].type()) : std::vector<Scalar>{given};
  MergedValue result(call.context);
  emit.block([&](Label done) {
    for (const Scalar& format : formats) {
      emit.block([&](Label other) {
        result.assign(readInFormat(call, format, other));
        emit.jump(done);
      });
    }
    if (call.name == "strptime")
      call.raiseIf(emit.boolean(true), "Could not parse string \"{}\" according to its format",
                   call.args.data());
    result.assign(SqlValue::null(emit, call.type));
  });
  return call.name == "strptime" ? result.result().assumeNotNull() : result.result();
}

SqlValue textToUuid(const FunctionCall& call) {
  return SqlValue::integer(
      call.type, call.emitter().load(kI128, parse(call, "kiln_parse_uuid", {})), call.type.range());
}

SqlValue toTime(const FunctionCall& call) {
  const MomentFields fields = parseMoment(call, "kiln_parse_time");
  call.raiseIf((fields.infinity != 0) | fields.localMicros().isOutside(kFiniteTimestamps),
               failure(call), call.args.data());
  return (fields.nanos / 1000).typed(call.type);
}

/// The table for `kiln_parse_interval`.
std::vector<runtime::IntervalUnit> intervalUnits() {
  using Unit = runtime::IntervalUnit;
  std::vector<Unit> units;
  for (const std::string_view spellings : partSpellings()) {
    const std::vector<std::string_view> names = splitText(spellings, " ");
    const std::string_view part = names[0];
    const int days = part == "week" ? 7 : part == "day" ? 1 : 0;
    Unit unit{.field = days != 0             ? Unit::kDays
                       : monthsIn(part) != 0 ? Unit::kMonths
                                             : Unit::kMicros,
              .spills = days != 0 || part == "month" || part == "quarter",
              .size = static_cast<int64_t>(days + monthsIn(part) + microsIn(part))};
    if (unit.size == 0) continue;
    for (const std::string_view name : names) name.copy(units.emplace_back(unit).name, name.size());
  }
  units.emplace_back();
  return units;
}

SqlValue toInterval(const FunctionCall& call) {
  const Value bits = call.emitter().load(
      kI128, parse(call, "kiln_parse_interval", {constantArray(call.context, intervalUnits())}));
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
                       readFormatted, textToUuid, toEnum, betweenEnums);
}

}  // namespace kiln
