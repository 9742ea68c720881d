#pragma once

#include <stdint.h>

namespace kiln::runtime {

// What a parser of text returns.
inline constexpr int32_t kParsed = 0;
/// DuckDB rejects the text too.
inline constexpr int32_t kMalformed = 1;
/// DuckDB may accept it, but it is very long, or names a time zone.
inline constexpr int32_t kUnusual = 2;

/// A parser cannot poll, so it is not given more digits and spaces in a row than about these.
inline constexpr int32_t kLongestRun = 256;

/// No DATE lies in a year further from 0.
inline constexpr int32_t kFarthestYear = 5'881'580;

/// The fields are within their usual bounds, but the day may be one that the month lacks.
struct ParsedMoment {
  int32_t year = 0;
  int32_t month = 1;
  int32_t day = 1;
  int32_t laterDays = 0;  ///< To add to that date.
  int32_t hasOffset = 0;
  int32_t offsetSeconds = 0;  ///< East of UTC.
  int64_t nanos = 0;          ///< Since midnight.
  int32_t infinity = 0;       ///< Its sign, if it is one.
};

/// One spelling of a unit in an interval's text.
struct IntervalUnit {
  enum Field : int32_t { kMonths, kDays, kMicros };

  char name[16];  ///< In lower case, and ending in 0. The table's last is empty.
  Field field;
  int32_t spills;  ///< Whether a fraction of that field goes to the next.
  int64_t size;    ///< In that field.
};

/// Laid out as the bits of an INTERVAL are.
struct ParsedInterval {
  int32_t months;
  int32_t days;
  int64_t micros;
};

}  // namespace kiln::runtime
