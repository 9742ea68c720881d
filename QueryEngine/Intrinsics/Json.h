#pragma once

// JSON as DuckDB reads it: with NaN, infinities and a comma after the last item. A value is known
// by its offset in a text that has passed `kiln_json_check`.

#include <stdint.h>  // NOLINT(modernize-deprecated-headers): there is no C++ library here.

namespace kiln::runtime {

/// Nothing polls within a text, so one may have no more bytes than this.
inline constexpr int32_t kLongestJson = 1 << 20;

inline constexpr int32_t kNoValue = -1;
/// A wildcard, a JSON pointer, or an error.
inline constexpr int32_t kUnusualPath = -2;

enum JsonKind : uint8_t {
  kJsonNull,
  kJsonBoolean,
  kJsonUnsigned,
  kJsonSigned,
  kJsonReal,
  kJsonRaw,  ///< NaN, an infinity, or an integer of over 64 bits, which keep their spelling.
  kJsonString,
  kJsonArray,
  kJsonObject,
};

/// How many times as long a value can get when it is written, as 1e20 does.
inline constexpr int32_t kMostJsonGrowth = 6;

}  // namespace kiln::runtime
