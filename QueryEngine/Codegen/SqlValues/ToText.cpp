#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/PowersOfTen.h"
#include "QueryEngine/Codegen/SqlValues/Strings.h"
#include "QueryEngine/Codegen/SqlValues/TextBuilder.h"
#include "QueryEngine/Codegen/SqlValues/TimeZone.h"
#include "QueryEngine/Intrinsics/FloatText.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

Bounded magnitude(const Bounded& value) {
  return value.mayBeNegative() ? maximum(value, -value).within({0, kInt128Max}) : value;
}

Bool isNegative(const Bounded& value) { return value.isOutside({0, kInt128Max}); }

SqlValue numberToText(const FunctionCall& call) {
  const Type& type = call[0].type();
  const Bounded value = call.integer(0);
  TextBuilder text(call);
  text.textIf(isNegative(value), "-");
  if (type.scale() > 0) {
    text.digits(magnitude(value) / powerOfTen(type.scale()),
                type.scale() < type.precision() ? 1 : 0);
    text.character('.');
    text.digits(magnitude(value) % powerOfTen(type.scale()), type.scale());
  } else if (value.range().min == kInt128Min) {  // Which has no magnitude in 128 bits.
    text.digits(magnitude(value / 10), 0);
    text.digits(magnitude(value % 10), 1);
  } else {
    text.digits(magnitude(value), 1);
  }
  return text.finish();
}

SqlValue floatToText(const FunctionCall& call) {
  const Value powers = powersOfTen(call.context);
  TextBuilder text(call);
  text.add(runtime::kMaxFloatBytes, [&](const Value& to) {
    const Value style = call.emitter().constant(
        kI32, call[0].type() == TypeId::Float ? runtime::kAsFloat : runtime::kAsDouble);
    return call.emitter().callRuntime("kiln_write_float", kPtr,
                                      {to, call[0].bits.to(kF64), style, powers});
  });
  return text.finish();
}

SqlValue uuidToText(const FunctionCall& call) {
  const Value bits = call[0].bits.to(kI128) ^ kInt128Min;
  TextBuilder text(call);
  int shift = 128;
  for (const int digits : {8, 4, 4, 4, 12}) {
    if (shift < 128) text.character('-');
    const Value part = (bits >> (shift -= 4 * digits)).to(kI64) & ((Int128{1} << 4 * digits) - 1);
    text.add(digits, [=](const Value& to) {
      return to.emitter().callRuntime("kiln_write_hex", kPtr,
                                      {to, part, to.emitter().constant(kI32, digits)});
    });
  }
  return text.finish();
}

SqlValue labelToText(const FunctionCall& call) {
  const Type& type = call[0].type();
  if (type.id() == TypeId::Enum && type.labels().empty()) call.unsupported();
  const Bounded anyBits(call[0].bits, kInt32Range);
  const Bounded position = clamp(anyBits, 0, call.argument(type.range().max));
  if (type.id() == TypeId::Boolean) return labelAt(call.context, {"false", "true"}, position);
  return labelAt(call.context, type.labels(), position);
}

void writeDate(TextBuilder& text, const Bounded& days) {
  const auto [year, month, day] = CivilDate::of(days);
  const Bool isBeforeChrist = year.isOutside({1, kInt128Max});
  text.digits(select(isBeforeChrist, -year + 1, year).within({0, kInt128Max}), 4);
  text.character('-');
  text.digits(month, 2);
  text.character('-');
  text.digits(day, 2);
  text.textIf(isBeforeChrist, " (BC)");
}

void writeClock(TextBuilder& text, const Bounded& micros) {
  const Bounded seconds = micros / kMicrosPerSecond;
  text.digits(seconds / 3600, 2);
  text.character(':');
  text.digits(seconds / 60 % 60, 2);
  text.character(':');
  text.digits(seconds % 60, 2);
}

/// @param unit  A cast leaves out the seconds.
void writeOffset(TextBuilder& text, const Bounded& offset, int64_t unit) {
  const Bounded seconds = magnitude(offset) / unit * (unit / kMicrosPerSecond);
  text.textIf(offset < 0, "-");
  text.textIf(offset >= 0, "+");
  text.digits(seconds / 3600, 2);
  if (seconds.range().max == 0) return;
  for (const int64_t part : {60, 1}) {
    text.onlyIf(seconds % (part * 60) != 0, [&] {
      text.character(':');
      text.digits(seconds / part % 60, 2);
    });
  }
}

Bounded nanosOfSecond(const FunctionCall& call, size_t position, const Moment& moment) {
  if (call[position].type() != TypeId::TimestampNs) return moment.micros % kMicrosPerSecond * 1000;
  return floorModulo(call.integer(position), kMicrosPerSecond * 1000);
}

/// The text that `write` builds for the finite moment at `position`, or the name of an infinity.
SqlValue momentText(const FunctionCall& call, size_t position,
                    FunctionRef<void(const FunctionCall&, TextBuilder&)> write) {
  const Bool infinite = isInfiniteMoment(call[position]);
  SqlValue finiteText = computeIf(!infinite, [&] {
    const FunctionCall finite = whereFinite(call);
    TextBuilder text(finite);
    write(finite, text);
    return text.finish();
  });
  if (infinite.isAlways(false)) return finiteText;
  const SqlValue negative = literalValue(call.context, std::string("-infinity"), TypeId::Varchar);
  const SqlValue name = sliceBytes(negative, Bounded(call[position].bits > 0), byteCount(negative));
  return choose(call.context, infinite, name, finiteText);
}

SqlValue momentToText(const FunctionCall& call) {
  return momentText(call, 0, [](const FunctionCall& finite, TextBuilder& text) {
    const TypeId type = finite[0].type().id();
    const Moment moment = Moment::of(finite, 0);
    const auto& [days, micros] = moment;
    if (type != TypeId::Time) writeDate(text, days);
    if (type == TypeId::Date) return;
    if (type != TypeId::Time) text.character(' ');
    writeClock(text, micros);
    text.fraction(nanosOfSecond(finite, 0, moment), 9);
    if (type == TypeId::TimestampTz)
      writeOffset(text, TimeZone(finite).offsetAt(finite.integer(0)), kMicrosPerMinute);
  });
}

SqlValue coarseTimestampToText(const FunctionCall& call) {
  return call.invoke("cast", call.type, {call.invoke("cast", TypeId::Timestamp, call.args)});
}

/// Such as "1 year 2 months -3 days 04:05:06.7".
SqlValue intervalToText(const FunctionCall& call) {
  const auto [months, days, micros] = Interval::of(call[0]);
  TextBuilder text(call);
  Bool isEmpty = call.emitter().boolean(true);
  for (const auto& [count, unit] : {std::pair{months / 12, " year"},
                                    std::pair{months % 12, " month"}, std::pair{days, " day"}}) {
    const Bool isShown = count != 0;
    text.textIf(isShown & !isEmpty, " ");
    text.textIf(isNegative(count), "-");
    text.digits(magnitude(count), 0);
    text.textIf(isShown, unit);
    text.textIf(magnitude(count) > 1, "s");
    isEmpty = isEmpty & !isShown;
  }
  text.onlyIf(isEmpty | (micros != 0), [&] {
    text.textIf(!isEmpty, " ");
    text.textIf(isNegative(micros), "-");
    writeClock(text, magnitude(micros));
    text.fraction(magnitude(micros) % kMicrosPerSecond, 6);
  });
  return text.finish();
}

/// Writes a moment as a format of `strftime` says.
class MomentFormatter {
 public:
  MomentFormatter(const FunctionCall& call, TextBuilder& text, size_t position)
      : call_(call),
        text_(text),
        isZoned_(call[position].type() == TypeId::TimestampTz),
        moment_(Moment::of(call, position)),
        nanos_(nanosOfSecond(call, position, moment_)),
        date_(CivilDate::of(moment_.days)) {}

  void write(std::string_view format) {
    while (!format.empty()) {
      const size_t plain = std::min(format.find('%'), format.size());
      if (plain > 0) writeLiteral(format.substr(0, plain));
      format.remove_prefix(plain);
      if (format.empty()) return;
      const size_t length = format.starts_with("%-") ? 3 : 2;
      if (format.size() < length) call_.unsupported("with an unfinished format");
      writeField(format.substr(0, length));
      format.remove_prefix(length);
    }
  }

 private:
  void writeLiteral(std::string_view bytes) {
    if (bytes.size() == 1) {
      text_.character(bytes[0]);
    } else {
      text_.text(literalValue(call_.context, std::string(bytes), TypeId::Varchar));
    }
  }

  void writeName(std::vector<std::string> names, const Bounded& position, bool isShort) {
    for (std::string& name : names) name.resize(isShort ? 3 : name.size());
    text_.text(decode(call_.context, labelAt(call_.context, names, position)));
  }

  Bounded dayOfYear() const {
    return (moment_.days - CivilDate::newYear(date_.year).daysSince1970()).within({0, 365});
  }

  /// Days before the year's first Sunday or Monday are in week 0.
  Bounded weekOfYear(const Bounded& daysIntoWeek) const {
    return (dayOfYear() + 7 - daysIntoWeek) / 7;
  }

  void writeYear() {
    const Bounded& year = date_.year;
    text_.textIf(isNegative(year), "-");
    const Bounded digits = magnitude(year);
    for (const int bound : {1000, 100, 10}) text_.textIf((year >= 0) & (year < bound), "0");
    text_.digits(digits, 1);
  }

  /// A number with its usual digits, if `letter` names one.
  std::optional<std::pair<Bounded, int>> numberNamed(char letter) const {
    const Bounded& micros = moment_.micros;
    const Bounded weekday = isoWeekday(moment_.days);
    // clang-format off
    switch (letter) {
      case 'd': return {{date_.day, 2}};
      case 'm': return {{date_.month, 2}};
      case 'y': return {{magnitude(date_.year) % 100, 2}};
      case 'j': return {{dayOfYear() + 1, 3}};
      case 'w': return {{weekday % 7, 1}};
      case 'u': return {{weekday, 1}};
      case 'U': return {{weekOfYear(weekday % 7), 2}};
      case 'W': return {{weekOfYear(weekday - 1), 2}};
      case 'V': return {{IsoWeek::of(moment_.days).week, 2}};
      case 'H': return {{micros / kMicrosPerHour, 2}};
      case 'I': return {{(micros / kMicrosPerHour + 11) % 12 + 1, 2}};
      case 'M': return {{micros / kMicrosPerMinute % 60, 2}};
      case 'S': return {{micros / kMicrosPerSecond % 60, 2}};
      case 'g': return {{micros % kMicrosPerSecond / 1000, 3}};
      case 'f': return {{micros % kMicrosPerSecond, 6}};
      case 'n': return {{nanos_, 9}};
      default: return std::nullopt;
    }
    // clang-format on
  }

  void writeField(std::string_view field) {
    const char letter = field.back();
    if (const auto number = numberNamed(letter)) {
      text_.digits(number->first, field.size() == 2 ? number->second : 1);
    } else if (letter == 'Y') {
      writeYear();
    } else if (letter == 'G') {
      const Bounded year = IsoWeek::of(moment_.days).year;
      text_.digits(floorModulo(year, Int128{1} << 32) % 10'000, 4);  // As DuckDB cuts it.
    } else if (letter == 'a' || letter == 'A') {
      writeName(weekdayNames(), isoWeekday(moment_.days) - 1, letter == 'a');
    } else if (letter == 'b' || letter == 'h' || letter == 'B') {
      writeName(monthNames(), date_.month - 1, letter != 'B');
    } else if (letter == 'p') {
      text_.textIf(moment_.micros < 12 * kMicrosPerHour, "AM");
      text_.textIf(moment_.micros >= 12 * kMicrosPerHour, "PM");
    } else {
      writeShorthand(field);
    }
  }

  void writeShorthand(std::string_view field) {
    if (field == "%%") {
      text_.character('%');
    } else if (field == "%z") {
      writeOffset(
          text_,
          isZoned_ ? TimeZone(call_).offsetAt(call_.integer(0)) : Bounded(call_.emitter(), 0),
          kMicrosPerSecond);
    } else if (field == "%Z") {
      if (isZoned_) writeLiteral(call_.context.timeZone());
    } else if (field == "%c") {
      write("%x %X");
    } else if (field == "%x") {
      write("%Y-%m-%d");
    } else if (field == "%X" || field == "%T") {
      write("%H:%M:%S");
    } else {
      call_.unsupported(concat("with ", field));
    }
  }

  const FunctionCall& call_;
  TextBuilder& text_;
  bool isZoned_;
  Moment moment_;
  Bounded nanos_;
  CivilDate date_;
};

SqlValue formatMoment(const FunctionCall& call) {
  const size_t position = call[0].type().isString() ? 1 : 0;
  const auto& format = call.requireLiteral<std::string>(1 - position);
  return momentText(call, position, [&](const FunctionCall& finite, TextBuilder& text) {
    MomentFormatter(finite, text, position).write(format);
  });
}

}  // namespace

ScalarEmitters conversionsToText() {
  return KILN_EMITTERS(numberToText, uuidToText, labelToText, floatToText, momentToText,
                       intervalToText, coarseTimestampToText, formatMoment);
}

}  // namespace kiln
