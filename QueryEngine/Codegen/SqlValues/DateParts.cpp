#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/TimeZone.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// The hours are not cut at 24, and fractions of a second include the seconds.
Bounded clockPart(std::string_view part, const Bounded& micros) {
  if (part == "hour") return micros / kMicrosPerHour;
  if (part == "minute") return micros / kMicrosPerMinute % 60;
  return micros % kMicrosPerMinute / microsIn(part);
}

/// Centuries and millennia count from 1, and from -1 before that.
Bounded ordinalOf(const Bounded& year, Int128 length) {
  return select(year > 0, (year - 1) / length + 1, year / length - 1);
}

Bounded weekPart(std::string_view part, const Bounded& days) {
  const auto [year, week] = IsoWeek::of(days);
  if (part == "isoyear") return year;
  return part == "yearweek" ? year * 100 + select(year > 0, week, -week) : week;
}

Bounded calendarPart(std::string_view part, const Bounded& days) {
  if (part == "isodow") return isoWeekday(days);
  if (part == "dayofweek" || part == "weekday") return floorModulo(days + 4, 7);
  if (part.find("week") != std::string_view::npos || part == "isoyear") return weekPart(part, days);
  const auto [year, month, day] = CivilDate::of(days);
  if (part == "year") return year;
  if (part == "month") return month;
  if (part == "quarter") return (month + 2) / 3;
  if (part == "decade") return year / 10;
  if (part == "century") return ordinalOf(year, 100);
  if (part == "millennium") return ordinalOf(year, 1000);
  if (part == "era") return Bounded(year > 0);
  if (part != "dayofyear") return day;
  return (days - CivilDate::newYear(year).daysSince1970() + 1).within({1, 366});
}

/// NULL where an argument is infinite.
SqlValue ofFinite(const FunctionCall& call, FunctionRef<SqlValue(const FunctionCall&)> part) {
  SqlValue result = part(whereFinite(call));
  for (const SqlValue& arg : call.args) result = result.nullIf(isInfiniteMoment(arg));
  return result;
}

SqlValue momentPart(const FunctionCall& call) {
  return ofFinite(call, [](const FunctionCall& finite) {
    const auto [days, micros] = Moment::of(finite, 0);
    if (finite[0].type() == TypeId::TimestampTz &&
        (finite.name == "year" || finite.name == "decade")) {
      const Bounded year = CivilDate::of(days).year;  // ICU counts those before 1 backward.
      return (maximum(year, -year + 1) / (finite.name == "year" ? 1 : 10)).typed(finite.type);
    }
    const bool isOfClock = microsIn(finite.name) != 0;
    return (isOfClock ? clockPart(finite.name, micros) : calendarPart(finite.name, days))
        .typed(finite.type);
  });
}

SqlValue intervalPart(const FunctionCall& call) {
  const auto [months, days, micros] = Interval::of(call[0]);
  if (microsIn(call.name) != 0) return clockPart(call.name, micros).typed(call.type);
  if (call.name == "day") return days.typed(call.type);
  if (call.name == "month") return (months % 12).typed(call.type);
  if (call.name == "quarter") return (months % 12 / 3 + 1).typed(call.type);
  return (months / monthsIn(call.name)).typed(call.type);
}

SqlValue namedPart(const FunctionCall& call) {
  return call.invoke(partNamedBy(call, 0), call.type, {call[1]});
}

SqlValue epochSeconds(const FunctionCall& call) {
  return ofFinite(call, [](const FunctionCall& finite) {
    const Bounded value = finite.integer(0);
    const bool isDate = finite[0].type().id() == TypeId::Date;
    return SqlValue::floating(
        finite.type, isDate ? (value * 86'400).as(kF64) : value.as(kF64) / kMicrosPerSecond);
  });
}

/// A year has 365.25 days, and a month 30.
SqlValue intervalSeconds(const FunctionCall& call) {
  const auto [months, days, micros] = Interval::of(call[0]);
  const Bounded whole = months / 12 * 31'557'600 + (months % 12 * 30 + days) * 86'400;
  return SqlValue::floating(call.type, whole.as(kF64) + micros.as(kF64) / kMicrosPerSecond);
}

SqlValue epochInUnits(const FunctionCall& call) {
  return ofFinite(call, [](const FunctionCall& finite) {
    const bool isDate = finite[0].type().id() == TypeId::Date;
    const std::string overflow = concat("Overflow in ", finite.name);
    Bounded result = finite.integer(0) * (isDate ? kMicrosPerDay : 1);
    if (finite.name == "epoch_ns") result = result * 1000;
    result = finite.checked(result, kInt64Range, overflow);
    return (finite.name == "epoch_ms" ? result / 1000 : result).typed(finite.type);
  });
}

/// As in DuckDB, an infinity gives the number that stands for it.
SqlValue nanosSince1970(const FunctionCall& call) { return call.integer(0).typed(call.type); }

/// A month has 30 days here.
SqlValue intervalInUnits(const FunctionCall& call) {
  const auto [months, days, micros] = Interval::of(call[0]);
  const Bounded whole = (months * 30 + days) * kMicrosPerDay;
  const Bounded result = call.name == "epoch_ms" ? whole / 1000 + micros / 1000 : whole + micros;
  return call.checked(result, kInt64Range, concat("Overflow in ", call.name)).typed(call.type);
}

SqlValue isFiniteMoment(const FunctionCall& call) {
  const Bool infinite = isInfiniteMoment(call[0]);
  return SqlValue::boolean(call.name == "isinf" ? infinite : !infinite);
}

SqlValue partName(const FunctionCall& call) {
  return ofFinite(call, [](const FunctionCall& finite) {
    const Bounded days = Moment::of(finite, 0).days;
    // Clamped, since the arbitrary bits beneath a NULL index the table too.
    if (finite.name == "dayname") {
      return labelAt(finite.context, weekdayNames(), clamp(isoWeekday(days) - 1, 0, 6));
    }
    return labelAt(finite.context, monthNames(), clamp(CivilDate::of(days).month - 1, 0, 11));
  });
}

Bounded truncatedDays(const FunctionCall& call, std::string_view part, const Bounded& days) {
  if (part == "day") return days;
  const Bounded monday = days - isoWeekday(days) + 1;
  if (part == "week") return monday;
  if (part == "isoyear") return monday - (IsoWeek::of(days).week - 1) * 7;
  const Int128 months = monthsIn(part);
  if (months == 0) call.unsupported(concat("for the part '", part, '\''));
  CivilDate date = CivilDate::of(days);
  if (months == 1) return days - date.day + 1;
  if (months == 3) {
    return CivilDate{date.year, (date.month - 1) / 3 * 3 + 1, Bounded(call.emitter(), 1)}
        .daysSince1970();
  }
  const Int128 years = months / 12;
  return CivilDate::newYear(date.year / years * years).daysSince1970();
}

bool isInOtherZone(const FunctionCall& call, size_t position) {
  return call[position].type() == TypeId::TimestampTz && !TimeZone(call).isUtc();
}

/// ICU cuts up the years before 1 in ways of its own.
void refuseEarlierEra(const FunctionCall& call, size_t position) {
  constexpr Int128 kFirstDayOfYear1 = -719'162;
  if (call[position].type() == TypeId::TimestampTz)
    call.refuseIf(Moment::of(call, position).days < kFirstDayOfYear1, "before the year 1");
}

/// ICU carries a skipped or repeated midnight over into other days, each function in its own way.
void refuseOddMidnight(const FunctionCall& call, const Bounded& day) {
  const TimeZone zone(call);
  const Bounded midnight = zone.toMoment(day * kMicrosPerDay);
  call.refuseIf(zone.offsetAt(midnight - 3 * kMicrosPerHour) != zone.offsetAt(midnight),
                "where clocks change at midnight");
}

SqlValue lastDay(const FunctionCall& call) {
  return ofFinite(call, [](const FunctionCall& finite) {
    const Bounded days = Moment::of(finite, 0).days;
    const CivilDate date = CivilDate::of(days);
    const Bounded last = days - date.day + date.daysInMonth();
    if (isInOtherZone(finite, 0)) refuseOddMidnight(finite, last);
    return checkedMoment(finite, last).typed(finite.type);
  });
}

/// Within a minute a moment keeps its offset. A longer part starts when its local time comes last.
Bounded truncated(const FunctionCall& call, std::string_view part, size_t position) {
  if (monthsIn(part) > 12) refuseEarlierEra(call, position);
  const Moment moment = Moment::of(call, position);
  const Int128 unit = microsIn(part);
  const Bounded start = unit == 0
                            ? truncatedDays(call, part, moment.days) * kMicrosPerDay
                            : Moment{moment.days, moment.micros / unit * unit}.microsSince1970();
  if (!isInOtherZone(call, position)) return start;
  if (const Int128 months = monthsIn(part); months == 3 || months > 12)
    refuseOddMidnight(call, truncatedDays(call, months == 3 ? "month" : "year", moment.days));
  return unit != 0 && unit < kMicrosPerHour ? call.integer(position) - moment.micros % unit
                                            : TimeZone(call).toMoment(start);
}

SqlValue truncate(const FunctionCall& call) {
  const std::string_view part = partNamedBy(call, 0);
  return keepInfinity(call, 1, [&](const FunctionCall& finite) {
    return checkedMoment(finite, truncated(finite, part, 1));
  });
}

/// How many boundaries of a part lie between the start of time and a moment.
Bounded boundariesBefore(const FunctionCall& call, std::string_view part, const Moment& moment) {
  if (const Int128 unit = microsIn(part)) {
    return moment.days * (kMicrosPerDay / unit) + moment.micros / unit;
  }
  if (part == "day") return moment.days;
  if (part == "isoyear") return IsoWeek::of(moment.days).year;
  const Int128 months = monthsIn(part);
  if (months == 0) call.unsupported(concat("for the part '", part, '\''));
  const CivilDate date = CivilDate::of(moment.days);
  return months < 12 ? date.monthNumber() / months : date.year / (months / 12);
}

SqlValue difference(const FunctionCall& call) {
  const std::string_view part = partNamedBy(call, 0);
  return ofFinite(call, [&](const FunctionCall& finite) {
    if (part == "quarter" || monthsIn(part) > 12) {
      for (const size_t position : {1, 2}) refuseEarlierEra(finite, position);
    }
    if (isInOtherZone(finite, 1)) {
      if (const Int128 unit = microsIn(part)) {
        const Bounded micros = truncated(finite, part, 2) - truncated(finite, part, 1);
        return (micros / unit).within(kInt64Range).typed(call.type);
      }
      // ICU counts whole days from there.
      for (const size_t position : {1, 2}) {
        const Bounded day = Moment::of(finite, position).days;
        refuseOddMidnight(finite, day);
        if (monthsIn(part) == 0) continue;
        refuseOddMidnight(finite, truncatedDays(finite, "month", day));
        if (part != "month") refuseOddMidnight(finite, truncatedDays(finite, part, day));
      }
      const TimeZone zone(finite);
      const Bounded shift = zone.offsetAt(finite.integer(1)) - zone.offsetAt(finite.integer(2));
      finite.refuseIf(shift.isOutside({-kMicrosPerDay / 2, kMicrosPerDay / 2}),
                      "across the date line");
    }
    const Moment start = Moment::of(finite, 1);
    const Moment end = Moment::of(finite, 2);
    if (part == "week") return ((end.days - start.days) / 7).typed(call.type);
    const Bounded count =
        boundariesBefore(finite, part, end) - boundariesBefore(finite, part, start);
    return finite.checked(count, kInt64Range, "Overflow in date_diff").typed(call.type);
  });
}

/// A month has passed once its day and time come again, or the later month ends.
Bounded wholeMonths(const Bounded& earlier, const Bounded& later) {
  const CivilDate from = CivilDate::of(floorDivide(earlier, kMicrosPerDay));
  const CivilDate to = CivilDate::of(floorDivide(later, kMicrosPerDay));
  const Bounded due =
      minimum(from.day, to.daysInMonth()) * kMicrosPerDay + floorModulo(earlier, kMicrosPerDay);
  const Bounded reached = to.day * kMicrosPerDay + floorModulo(later, kMicrosPerDay);
  return to.monthNumber() - from.monthNumber() - Bounded(reached < due);
}

/// The whole parts that have passed.
SqlValue elapsed(const FunctionCall& call) {
  const std::string_view part = partNamedBy(call, 0);
  Int128 unit = microsIn(part);
  if (part == "day" || part == "week") unit = kMicrosPerDay * (part == "week" ? 7 : 1);
  if (unit == 0 && monthsIn(part) == 0) call.unsupported(concat("for the part '", part, '\''));
  return ofFinite(call, [&](const FunctionCall& finite) {
    const std::string overflow = "Overflow in date_sub";
    const Bounded start =
        finite.checked(Moment::of(finite, 1).microsSince1970(), kInt64Range, overflow);
    const Bounded end =
        finite.checked(Moment::of(finite, 2).microsSince1970(), kInt64Range, overflow);
    if (unit != 0)
      return (finite.checked(end - start, kInt64Range, overflow) / unit).typed(call.type);
    const Bounded months = wholeMonths(minimum(start, end), maximum(start, end));
    return (select(end < start, -months, months) / monthsIn(part)).typed(call.type);
  });
}

/// Field by field. A day that is borrowed has the length of the earlier month.
SqlValue age(const FunctionCall& call) {
  return ofFinite(call, [](const FunctionCall& finite) {
    const Moment early = Moment::of(minimum(finite.integer(0), finite.integer(1)));
    const Moment late = Moment::of(maximum(finite.integer(0), finite.integer(1)));
    const CivilDate from = CivilDate::of(early.days);
    const CivilDate to = CivilDate::of(late.days);
    const Bounded days = to.day - from.day - Bounded(late.micros < early.micros);
    const Bounded sign =
        select(finite.integer(0) < finite.integer(1), Bounded(finite.emitter(), -1), 1);
    return Interval{(to.monthNumber() - from.monthNumber() - Bounded(days < 0)) * sign,
                    select(days < 0, days + from.daysInMonth(), days) * sign,
                    floorModulo(late.micros - early.micros, kMicrosPerDay) * sign}
        .packed();
  });
}

SqlValue clockDifference(const FunctionCall& call) {
  if (microsIn(partNamedBy(call, 0)) == 0) call.unsupported("for a part of a date");
  return difference(call);
}

}  // namespace

ScalarEmitters datePartFunctions() {
  return KILN_EMITTERS(momentPart, intervalPart, namedPart, epochSeconds, intervalSeconds,
                       epochInUnits, nanosSince1970, intervalInUnits, isFiniteMoment, lastDay,
                       partName, truncate, difference, clockDifference, elapsed, age);
}

}  // namespace kiln
