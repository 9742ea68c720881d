#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/SqlValues/TimeZone.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

bool isSubtraction(const FunctionCall& call) { return call.name == "-" || call.name == "subtract"; }

Bounded withSign(const FunctionCall& call, const Bounded& value) {
  return isSubtraction(call) ? -value : value;
}

SqlValue swapped(const FunctionCall& call) {
  return call.invoke(call.name, call.type, {call[1], call[0]});
}

SqlValue checkedInterval(const FunctionCall& call, const Interval& interval) {
  const std::string message = "Interval value is out of range";
  return Interval{call.checked(interval.months, kInt32Range, message),
                  call.checked(interval.days, kInt32Range, message),
                  call.checked(interval.micros, kInt64Range, message)}
      .packed();
}

SqlValue addDays(const FunctionCall& call) {
  return keepInfinity(call, 0, [](const FunctionCall& finite) {
    return checkedMoment(finite, finite.integer(0) + withSign(finite, finite.integer(1)));
  });
}

SqlValue daysBetween(const FunctionCall& call) {
  return (call.integer(0) - call.integer(1)).typed(call.type);
}

SqlValue addTimeToDate(const FunctionCall& call) {
  return keepInfinity(call, 0, [](const FunctionCall& finite) {
    return checkedMoment(finite, Moment{finite.integer(0), finite.integer(1)}.microsSince1970());
  });
}

/// A day that the new month lacks becomes its last.
Bounded addMonths(const FunctionCall& call, const Bounded& days, const Bounded& months) {
  if (months.range() == Range{0, 0}) return days;
  const CivilDate date = CivilDate::of(days);
  CivilDate moved = CivilDate::ofMonthNumber(date.monthNumber() + months);
  moved.day = minimum(date.day, moved.daysInMonth());
  return call.checked(moved.daysSince1970(), kFiniteDates, "DATE out of range");
}

/// DuckDB moves the clock before the months and days: wholly if any field is negative.
Bounded addInZone(const FunctionCall& call, const Interval& interval) {
  const TimeZone zone(call);
  const Bool backward = (interval.months < 0) | (interval.days < 0) | (interval.micros < 0);
  const Bounded early = select(backward, interval.micros, interval.micros % 1000);
  Bounded moment = call.integer(0) + early;
  if (interval.months.range() != Range{0, 0}) {
    const auto [days, micros] = Moment::of(zone.toLocal(moment));
    moment = select(
        interval.months == 0, moment,
        zone.toMoment(Moment{addMonths(call, days, interval.months), micros}.microsSince1970()));
  }
  return zone.addDays(moment, interval.days) + interval.micros - early;
}

SqlValue addInterval(const FunctionCall& call) {
  return keepInfinity(call, 0, [](const FunctionCall& finite) {
    const Interval given = Interval::of(finite[1]);
    const Interval interval{withSign(finite, given.months), withSign(finite, given.days),
                            withSign(finite, given.micros)};
    if (finite.type == TypeId::TimestampTz) {
      const Bounded result = checkedMoment(finite, addInZone(finite, interval));
      for (const Bounded& moment : {finite.integer(0), result}) refuseFarYears(finite, moment);
      return result;
    }
    const Moment moment = Moment::of(finite, 0);
    checkedMoment(finite, moment.days * kMicrosPerDay);
    const Bounded days = addMonths(finite, moment.days, interval.months) + interval.days;
    return checkedMoment(finite, Moment{days, moment.micros + interval.micros}.microsSince1970());
  });
}

SqlValue addIntervalToTime(const FunctionCall& call) {
  const Bounded micros = Interval::of(call[1]).micros % kMicrosPerDay;
  return floorModulo(call.integer(0) + withSign(call, micros), kMicrosPerDay).typed(call.type);
}

SqlValue timeBetween(const FunctionCall& call) {
  call.raiseIf(isInfiniteMoment(call[0]) | isInfiniteMoment(call[1]),
               "Cannot subtract infinite timestamps");
  if (call[0].type() == TypeId::TimestampTz) {
    for (const SqlValue& moment : call.args) refuseFarYears(call, Bounded(moment));
    if (const TimeZone zone(call); !zone.isUtc()) {
      const Bounded start = minimum(call.integer(0), call.integer(1));
      const Bounded end = maximum(call.integer(0), call.integer(1));
      const Bounded days = zone.daysBetween(start, end).within(kInt32Range);
      const Bounded rest = (end - zone.addDays(start, days)).within({0, 2 * kMicrosPerDay});
      const Bool isBackward = call.integer(0) < call.integer(1);
      return Interval{Bounded(call.emitter(), 0),
                      select(isBackward, -days, days).within(kInt32Range),
                      select(isBackward, -rest, rest)}
          .packed();
    }
  }
  const Bounded micros = call.checked(IntOp::Subtract, call.integer(0), call.integer(1),
                                      kInt64Range, "Timestamp difference is out of bounds");
  return Interval{Bounded(call.emitter(), 0), micros / kMicrosPerDay, micros % kMicrosPerDay}
      .packed();
}

SqlValue addIntervals(const FunctionCall& call) {
  const Interval a = Interval::of(call[0]);
  const Interval b = Interval::of(call[1]);
  return checkedInterval(call,
                         {a.months + withSign(call, b.months), a.days + withSign(call, b.days),
                          a.micros + withSign(call, b.micros)});
}

SqlValue negateInterval(const FunctionCall& call) {
  const auto [months, days, micros] = Interval::of(call[0]);
  return checkedInterval(call, {-months, -days, -micros});
}

/// DuckDB puts this around the intervals that it compares.
SqlValue normalizeInterval(const FunctionCall& call) {
  const Interval interval = Interval::of(call[0]);
  const Bounded days = interval.days + interval.micros / kMicrosPerDay;
  const Bounded months = interval.months + days / 30;
  // What a field cannot hold goes back to the next.
  const Bounded heldMonths = clamp(months, INT32_MIN, INT32_MAX);
  const Bounded allDays = days % 30 + (months - heldMonths) * 30;
  const Bounded heldDays = clamp(allDays, INT32_MIN, INT32_MAX);
  const Bounded micros = interval.micros % kMicrosPerDay + (allDays - heldDays) * kMicrosPerDay;
  return checkedInterval(call, {heldMonths, heldDays, micros});
}

SqlValue multiplyInterval(const FunctionCall& call) {
  const auto [months, days, micros] = Interval::of(call[0]);
  const Bounded factor =
      call.checked(call.integer(1), kInt32Range, "Interval value is out of range");
  return checkedInterval(call, {months * factor, days * factor, micros * factor});
}

/// The nearest integer to `count * unit`, which has to fit 64 bits.
Bounded scaledDouble(const FunctionCall& call, Int128 unit) {
  const Value scaled = floatIntrinsic("llvm.rint", call[0].bits * unit);
  const Bool fits = (scaled >= INT64_MIN) & (scaled < -Int128{INT64_MIN});
  call.raiseIf(!fits, concat("The argument {} of ", call.name, " is out of range"), &call[0]);
  return {select(fits, scaled, 0).to(kI64), kInt64Range};
}

/// `to_days` and its like, which `INTERVAL (n) DAY` becomes.
SqlValue makeInterval(const FunctionCall& call) {
  std::string_view part = call.name.substr(3, call.name.size() - 4);
  if (call.name == "to_centuries") part = "century";
  if (call.name == "to_millennia") part = "millennium";
  const Bounded zero(call.emitter(), 0);
  if (call[0].type().isFloating()) {
    return Interval{zero, zero, scaledDouble(call, microsIn(part))}.packed();
  }
  const Bounded count = call.integer(0);
  if (microsIn(part) != 0) return checkedInterval(call, {zero, zero, count * microsIn(part)});
  if (monthsIn(part) != 0) return checkedInterval(call, {count * monthsIn(part), zero, zero});
  return checkedInterval(call, {zero, count * (part == "week" ? 7 : 1), zero});
}

SqlValue makeDate(const FunctionCall& call) {
  const std::string message = "Date out of range";
  const CivilDate date{call.checked(call.integer(0), kInt32Range, message),
                       call.checked(call.integer(1), {1, 12}, message),
                       call.checked(call.integer(2), {1, 31}, message)};
  call.raiseIf(date.day > date.daysInMonth(), message);
  return checkedMoment(call, date.daysSince1970()).typed(call.type);
}

SqlValue fromEpoch(const FunctionCall& call) {
  if (call.name == "to_timestamp") return scaledDouble(call, kMicrosPerSecond).typed(call.type);
  const Bounded micros = call.integer(0) * (call.name == "make_timestamp" ? 1 : 1000);
  return call.checked(micros, {INT64_MIN, INT64_MAX - 1}, "TIMESTAMP out of range")
      .typed(call.type);
}

/// Without an origin, buckets of months count from 2000-01-01, and others from the Monday after it.
SqlValue timeBucket(const FunctionCall& call) {
  Bounded originMonth(call.emitter(), Int128{2000} * 12);
  Bounded originMicros(call.emitter(), 10'959 * kMicrosPerDay);
  if (call.args.size() == 3) {
    call.refuseIf(isInfiniteMoment(call[2]), "with an infinite origin");
    const Moment origin = Moment::of(call, 2);
    originMonth = CivilDate::of(origin.days).monthNumber();
    originMicros = origin.microsSince1970();
  }
  const Int128 width = call.requireLiteral<Int128>(0);
  const Int128 months = static_cast<int32_t>(width);
  const Int128 micros = static_cast<int32_t>(width >> 32) * kMicrosPerDay + (width >> 64);
  const bool byMonths = months > 0 && width >> 32 == 0;
  if (!byMonths && (months != 0 || micros <= 0 || micros > INT64_MAX)) {
    call.unsupported("with a width that is not positive, or mixes months with days");
  }
  return keepInfinity(call, 1, [&](const FunctionCall& finite) {
    // DuckDB's buckets of a TIMESTAMPTZ are those of UTC, whatever the session's zone.
    const bool isZoned = finite[1].type() == TypeId::TimestampTz;
    if (isZoned && finite.context.timeZone().empty()) finite.unsupported("in this calendar");
    if (isZoned) refuseFarYears(finite, finite.integer(1));
    const Moment moment = isZoned ? Moment::of(finite.integer(1)) : Moment::of(finite, 1);
    const auto floorTo = [](const Bounded& value, const Bounded& origin, Int128 step) {
      return floorDivide(value - origin, step) * step + origin;
    };
    const Int128 unit = call.type.id() == TypeId::Date ? kMicrosPerDay : 1;
    if (byMonths) {
      const Bounded month = floorTo(CivilDate::of(moment.days).monthNumber(), originMonth, months);
      return checkedMoment(
          finite, CivilDate::ofMonthNumber(month).daysSince1970() * (kMicrosPerDay / unit));
    }
    const Bounded start = floorTo(finite.integer(1) * unit, originMicros, micros);
    return checkedMoment(finite, floorDivide(start, unit));
  });
}

SqlValue shiftedTimeBucket(const FunctionCall& call) {
  const Type stamp = TypeId::Timestamp;
  const SqlValue shifted = call.invoke("-", stamp, {call[1], call[2]});
  const SqlValue bucket = call.invoke("time_bucket", stamp, {call[0], shifted});
  return call.invoke("cast", call.type, {call.invoke("+", stamp, {bucket, call[2]})});
}

/// `make_time` and `make_timestamp`, whose last three arguments are the clock.
SqlValue makeMoment(const FunctionCall& call) {
  const size_t first = call.args.size() - 3;
  const Bounded hour = call.integer(first);
  const Bounded minute = call.integer(first + 1);
  const Value& second = call[first + 2].bits;
  const Bool isNear = (second > -1) & (second < 61);
  const Value safe = select(isNear, second, 0);
  // DuckDB rounds seconds outside 0 to 60, and cuts the others.
  const Value whole = floatIntrinsic(
      "llvm.rint", select((safe < 0) | (safe > 60), safe, floatIntrinsic("llvm.floor", safe)));
  const Bounded fraction(floatIntrinsic("llvm.round", (safe - whole) * kMicrosPerSecond).to(kI32),
                         {-kMicrosPerSecond, kMicrosPerSecond});
  const Bounded micros = Bounded(whole.to(kI32), {-1, 61}) * kMicrosPerSecond + fraction;
  call.raiseIf(!isNear | (whole < 0) | (whole > 60) | (fraction < 0) | hour.isOutside({0, 24}) |
                   minute.isOutside({0, 59}) | ((hour == 24) & ((minute != 0) | (micros != 0))),
               "Time out of range");
  const Bounded all =
      (hour.within({0, 24}) * 60 + minute.within({0, 59})) * kMicrosPerMinute + micros;
  call.refuseIf(all > kMicrosPerDay, "of a leap second past midnight");
  SqlValue clock = all.within({0, kMicrosPerDay}).typed(TypeId::Time);
  if (first == 0) return clock;
  const SqlValue date = call.invoke("make_date", TypeId::Date, {call[0], call[1], call[2]});
  return call.invoke("+", call.type, {date, clock});
}

/// What is left of a month goes to the days, and of a day to the microseconds, as in PostgreSQL.
SqlValue scaleInterval(const FunctionCall& call) {
  const auto [months, days, micros] = Interval::of(call[0]);
  const bool divides = call.name == "/" || call.name == "divide";
  const Bool isUndefined = divides ? call[1].bits == 0 : call.emitter().boolean(false);
  const Value factor =
      divides ? select(!isUndefined, floatLike(call[1].bits, 1) / call[1].bits, 0) : call[1].bits;
  const auto whole = [](const Value& x) { return floatIntrinsic("llvm.trunc", x); };
  const auto toMillionths = [](const Value& x) {
    return floatIntrinsic("llvm.rint", x * kMicrosPerSecond) / kMicrosPerSecond;
  };
  const auto checked = [&](const Value& x, const Range& range) {
    const Bool fits = (x >= range.min) & (x < range.max + 1);
    call.raiseIf(!fits, "Interval value is out of range");
    return Bounded(select(fits, x, 0).to(narrowestInteger(range)), range);
  };
  const Value allMonths = months.as(kF64) * factor;
  const Value allDays = days.as(kF64) * factor;
  const Value spareDays = toMillionths((allMonths - whole(allMonths)) * 30);
  const Value spareSeconds =
      toMillionths((allDays - whole(allDays) + spareDays - whole(spareDays)) * 86'400);
  const Value carriedDays = whole(spareSeconds / 86'400);
  const Value allMicros =
      micros.as(kF64) * factor + (spareSeconds - carriedDays * 86'400) * kMicrosPerSecond;
  return Interval{checked(whole(allMonths), kInt32Range),
                  checked(whole(allDays) + whole(spareDays) + carriedDays, kInt32Range),
                  checked(floatIntrinsic("llvm.rint", allMicros), kInt64Range)}
      .packed()
      .nullIf(isUndefined);
}

}  // namespace

ScalarEmitters dateArithmeticFunctions() {
  return KILN_EMITTERS(addDays, daysBetween, addTimeToDate, addInterval, addIntervalToTime,
                       addIntervals, swapped, timeBetween, negateInterval, normalizeInterval,
                       multiplyInterval, scaleInterval, makeInterval, makeDate, fromEpoch,
                       makeMoment, timeBucket, shiftedTimeBucket);
}

}  // namespace kiln
