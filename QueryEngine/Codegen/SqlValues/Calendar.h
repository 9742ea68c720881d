#pragma once

#include <string_view>

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

namespace kiln {

inline constexpr Int128 kMicrosPerSecond = 1'000'000;
inline constexpr Int128 kMicrosPerMinute = 60 * kMicrosPerSecond;
inline constexpr Int128 kMicrosPerHour = 60 * kMicrosPerMinute;
inline constexpr Int128 kMicrosPerDay = 24 * kMicrosPerHour;

inline constexpr Range kInt32Range{INT32_MIN, INT32_MAX};
inline constexpr Range kInt64Range{INT64_MIN, INT64_MAX};
inline constexpr Range kFiniteDates{1 - INT32_MAX, INT32_MAX - 1};
/// DuckDB builds a timestamp from its midnight, so the first begins a day.
inline constexpr Range kFiniteTimestamps{INT64_MIN / kMicrosPerDay * kMicrosPerDay, INT64_MAX - 1};

/// A day of the proleptic Gregorian calendar. The year before 1 is 0.
struct CivilDate {
  Bounded year;
  Bounded month;  ///< From 1.
  Bounded day;    ///< From 1.

  static CivilDate of(const Bounded& daysSince1970);
  /// The first day of a month that is counted from January of the year 0.
  static CivilDate ofMonthNumber(const Bounded& months);
  static CivilDate newYear(const Bounded& year);

  Bounded daysSince1970() const;
  Bounded monthNumber() const { return year * 12 + month - 1; }
  Bounded daysInMonth() const;
};

/// From 1 for Monday to 7 for Sunday.
Bounded isoWeekday(const Bounded& daysSince1970);

/// In English; the days begin with Monday.
std::vector<std::string> weekdayNames();
std::vector<std::string> monthNames();

struct IsoWeek {
  Bounded year;
  Bounded week;  ///< From 1.

  static IsoWeek of(const Bounded& daysSince1970);
};

/// A finite DATE, TIME, TIMESTAMP or TIMESTAMPTZ.
struct Moment {
  Bounded days;    ///< Since 1970.
  Bounded micros;  ///< Since midnight.

  static Moment of(const Bounded& microsSince1970);
  /// Of an argument of `call`. That of a TIMESTAMPTZ is the session's local one.
  static Moment of(const FunctionCall& call, size_t position);

  Bounded microsSince1970() const { return days * kMicrosPerDay + micros; }
};

struct Interval {
  Bounded months;
  Bounded days;
  Bounded micros;

  static Interval of(const SqlValue& value);
  /// Each field must fit its 32 or 64 bits.
  SqlValue packed() const;
};

/// Of a DATE or a timestamp; false for other types.
Bool isInfiniteMoment(const SqlValue& value);

/// `call` for the rows in which no argument is infinite, with ranges to match.
FunctionCall whereFinite(const FunctionCall& call);

/// The DATE or timestamp that `finite` gives, or the infinity that the argument at `position` is.
SqlValue keepInfinity(const FunctionCall& call, size_t position,
                      FunctionRef<Bounded(const FunctionCall&)> finite);

/// `value`, raising unless it is a finite value of the result's type, a DATE or a timestamp.
Bounded checkedMoment(const FunctionCall& call, const Bounded& value);

/// For each part of a date or time, its names with blanks between them; the usual one first.
std::span<const std::string_view> partSpellings();

/// The usual name of the part that a literal argument spells, such as "month" for 'MONS'.
std::string_view partNamedBy(const FunctionCall& call, size_t position);

/// The microseconds in a part from "microsecond" to "hour"; 0 for any other.
Int128 microsIn(std::string_view part);
/// The months in a part from "month" to "millennium"; 0 for any other.
Int128 monthsIn(std::string_view part);

}  // namespace kiln
