#include "QueryEngine/Codegen/SqlValues/Calendar.h"

#include "QueryEngine/Codegen/SqlValues/TimeZone.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

// Years are counted from March here, which puts the leap day last. The forms without branches are
// those of Neri and Schneider's "Euclidean affine functions".
constexpr Int128 kDaysFromMarchOfYear0 = 719'468;
constexpr Int128 kDaysIn400Years = 146'097;
constexpr Int128 kDaysIn4Years = 1461;
constexpr Int128 kDaysFromMarchToJanuary = 306;

Int128 yearOf(Int128 daysSince1970) {
  const Int128 quarters = (daysSince1970 + kDaysFromMarchOfYear0) * 4 + 3;
  const Int128 century = floorDivide(quarters, kDaysIn400Years);
  const Int128 inCentury = (quarters - century * kDaysIn400Years) | 3;
  const bool isNextYear = inCentury % kDaysIn4Years / 4 >= kDaysFromMarchToJanuary;
  return century * 100 + inCentury / kDaysIn4Years + (isNextYear ? 1 : 0);
}

Int128 infinityOf(const Type& type) { return type.id() == TypeId::Date ? INT32_MAX : INT64_MAX; }

bool hasInfinities(const Type& type) { return type.id() == TypeId::Date || type.isTimestamp(); }

/// The low 32 bits, as a number that is not negative.
Bounded asUnsigned(const Bounded& field) { return floorModulo(field, Int128{1} << 32); }

/// The range of the signed field of 32 bits at `shift`, in integers that lie in `packed`.
Range fieldRange(const Range& packed, int shift) {
  if (packed.min >> (shift + 31) != packed.max >> (shift + 31)) return kInt32Range;
  return {static_cast<int32_t>(packed.min >> shift), static_cast<int32_t>(packed.max >> shift)};
}

}  // namespace

CivilDate CivilDate::of(const Bounded& daysSince1970) {
  const Bounded quarters = (daysSince1970 + kDaysFromMarchOfYear0) * 4 + 3;
  const Bounded inCentury = floorModulo(quarters, kDaysIn400Years) / 4 * 4 + 3;
  const Bounded dayOfYear = inCentury % kDaysIn4Years / 4;
  const Bounded isNextYear(dayOfYear >= kDaysFromMarchToJanuary);
  const Bounded year =
      floorDivide(quarters, kDaysIn400Years) * 100 + inCentury / kDaysIn4Years + isNextYear;
  const Bounded monthAndDay = dayOfYear * 2141 + 197'913;
  return {year.within({yearOf(daysSince1970.range().min), yearOf(daysSince1970.range().max)}),
          (monthAndDay / 65'536 - isNextYear * 12).within({1, 12}),
          monthAndDay % 65'536 / 2141 + 1};
}

CivilDate CivilDate::ofMonthNumber(const Bounded& months) {
  return {floorDivide(months, 12), floorModulo(months, 12) + 1, Bounded(months.emitter(), 1)};
}

CivilDate CivilDate::newYear(const Bounded& year) {
  return {year, Bounded(year.emitter(), 1), Bounded(year.emitter(), 1)};
}

Bounded CivilDate::daysSince1970() const {
  const Bounded isEarly(month <= 2);
  const Bounded marchYear = year - isEarly;
  const Bounded century = floorDivide(marchYear, 100);
  const Bounded monthFromMarch = (month + isEarly * 12).within({3, 14});
  return floorDivide(marchYear * kDaysIn4Years, 4) - century + floorDivide(century, 4) +
         (monthFromMarch * 979 - 2919) / 32 + day - (kDaysFromMarchOfYear0 + 1);
}

Bounded CivilDate::daysInMonth() const {
  const Bool isLeap =
      (floorModulo(year, 4) == 0) & ((year % 25 != 0) | (floorModulo(year, 16) == 0));
  return select(month == 2, Bounded(isLeap) + 28, (month + month / 8) % 2 + 30);
}

Bounded isoWeekday(const Bounded& daysSince1970) { return floorModulo(daysSince1970 + 3, 7) + 1; }

std::vector<std::string> weekdayNames() {
  return {"Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"};
}

std::vector<std::string> monthNames() {
  return {"January", "February", "March",     "April",   "May",      "June",
          "July",    "August",   "September", "October", "November", "December"};
}

IsoWeek IsoWeek::of(const Bounded& daysSince1970) {
  const Bounded thursday = daysSince1970 - isoWeekday(daysSince1970) + 4;
  const Bounded year = CivilDate::of(thursday).year;
  return {year, (thursday - CivilDate::newYear(year).daysSince1970()).within({0, 365}) / 7 + 1};
}

Moment Moment::of(const Bounded& microsSince1970) {
  return {floorDivide(microsSince1970, kMicrosPerDay), floorModulo(microsSince1970, kMicrosPerDay)};
}

Moment Moment::of(const FunctionCall& call, size_t position) {
  const TypeId type = call[position].type().id();
  const Bounded value = floorDivide(call.integer(position), type == TypeId::TimestampNs ? 1000 : 1);
  const Bounded zero(call.emitter(), 0);
  if (type == TypeId::Date) return {value, zero};
  if (type == TypeId::Time) return {zero, value};
  return of(type == TypeId::TimestampTz ? TimeZone(call).toLocal(value) : value);
}

Interval Interval::of(const SqlValue& value) {
  const Range& range = value.facts.range;
  const Value bits = value.bits.to(kI128);
  return {Bounded(bits.to(kI32), fieldRange(range, 0)),
          Bounded((bits >> 32).to(kI32), fieldRange(range, 32)),
          Bounded(bits >> 64, {range.min >> 64, range.max >> 64})};
}

SqlValue Interval::packed() const {
  return (micros * (Int128{1} << 64) + asUnsigned(days) * (Int128{1} << 32) + asUnsigned(months))
      .typed(TypeId::Interval);
}

Bool isInfiniteMoment(const SqlValue& value) {
  Bool infinite = value.emitter().boolean(false);
  if (!hasInfinities(value.type())) return infinite;
  for (const Int128 infinity : {infinityOf(value.type()), -infinityOf(value.type())}) {
    if (value.facts.range.contains(infinity)) infinite = infinite | (value.bits == infinity);
  }
  return infinite;
}

FunctionCall whereFinite(const FunctionCall& call) {
  FunctionCall finite = call;
  for (SqlValue& arg : finite.args) {
    const Bool infinite = isInfiniteMoment(arg);
    if (infinite.isAlways(false)) continue;
    finite.live = finite.live & !infinite;
    const Int128 last = infinityOf(arg.type()) - 1;
    arg = Bounded(arg).within({-last - 2, last}).typed(arg.type());
  }
  return finite;
}

SqlValue keepInfinity(const FunctionCall& call, size_t position,
                      FunctionRef<Bounded(const FunctionCall&)> finite) {
  Bounded result = finite(whereFinite(call));
  const Bounded input = call.integer(position);
  for (const int sign : {1, -1}) {
    const Int128 infinity = sign * infinityOf(call[position].type());
    if (!input.range().contains(infinity)) continue;
    result = select(input != infinity, result, sign * infinityOf(call.type));
  }
  return result.typed(call.type);
}

Bounded checkedMoment(const FunctionCall& call, const Bounded& value) {
  const Range& allowed = call.type.id() == TypeId::Date ? kFiniteDates : kFiniteTimestamps;
  return call.checked(value, allowed, concat(call.type.name(), " out of range"));
}

std::span<const std::string_view> partSpellings() {
  static constexpr std::string_view kSpellings[] = {
      "year yr y years yrs",
      "month mon months mons",
      "day days d dayofmonth",
      "decade dec decades decs",
      "century cent centuries c",
      "millennium mil millenniums millennia mils millenium",
      "microsecond microseconds us usec usecs usecond useconds",
      "millisecond milliseconds ms msec msecs msecond mseconds",
      "second sec seconds secs s",
      "minute min minutes mins m",
      "hour hr hours hrs h",
      "quarter quarters",
      "week weeks w weekofyear",
      "dayofweek dow weekday",
      "dayofyear doy",
      "isodow",
      "isoyear",
      "yearweek",
      "era"};
  return kSpellings;
}

std::string_view partNamedBy(const FunctionCall& call, size_t position) {
  const std::string word = lowerCase(call.requireLiteral<std::string>(position));
  for (const std::string_view spellings : partSpellings()) {
    const std::vector<std::string_view> names = splitText(spellings, " ");
    if (std::ranges::count(names, word) != 0) return names[0];
  }
  call.unsupported(concat("for the part '", word, '\''));
}

Int128 microsIn(std::string_view part) {
  if (part == "microsecond") return 1;
  if (part == "millisecond") return 1000;
  if (part == "second") return kMicrosPerSecond;
  if (part == "minute") return kMicrosPerMinute;
  return part == "hour" ? kMicrosPerHour : 0;
}

Int128 monthsIn(std::string_view part) {
  if (part == "month") return 1;
  if (part == "quarter") return 3;
  if (part == "year") return 12;
  if (part == "decade") return 120;
  if (part == "century") return 1200;
  return part == "millennium" ? 12'000 : 0;
}

}  // namespace kiln
