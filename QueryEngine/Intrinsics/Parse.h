#pragma once

#include <stdint.h>

namespace kiln::runtime {

// What a parser of text returns.
inline constexpr int32_t kParsed = 0;
/// DuckDB rejects the text too.
inline constexpr int32_t kMalformed = 1;
/// A rare spelling, such as hexadecimal, that DuckDB may accept.
inline constexpr int32_t kUnusual = 2;

/// A parser cannot poll, so it is not given more digits and spaces in a row than about these.
inline constexpr int32_t kLongestRun = 256;

/// The fields are within their usual bounds, but the day may be one that the month lacks.
struct ParsedMoment {
  int32_t year = 0;
  int32_t month = 1;
  int32_t day = 1;
  int32_t laterDays = 0;  ///< To add to that date.
  int32_t hasOffset = 0;
  int32_t offsetSeconds = 0;  ///< East of UTC.
  int64_t nanos = 0;          ///< Since midnight.
};

/// Laid out as the bits of an INTERVAL are.
struct ParsedInterval {
  int32_t months;
  int32_t days;
  int64_t micros;
};

}  // namespace kiln::runtime
