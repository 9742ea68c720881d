#pragma once

#include <cstdint>

// What the format defines, for the host's code and for kernels. The enumerations have its numbers.

namespace kiln::parquet {

enum class Physical : uint8_t { Boolean, Int32, Int64, Int96, Float, Double, Bytes, FixedBytes };
enum class Codec : uint8_t { None = 0, Snappy = 1, Gzip = 2, Zstd = 6, Lz4 = 7 };
enum class PageEncoding : uint8_t {
  Plain = 0,
  PlainDictionary = 2,
  Runs = 3,
  BitPacked = 4,
  Deltas = 5,
  DeltaLengths = 6,
  DeltaStrings = 7,
  RunsDictionary = 8,
  SplitBytes = 9
};

constexpr bool isCoded(PageEncoding encoding) {
  return encoding == PageEncoding::PlainDictionary || encoding == PageEncoding::RunsDictionary;
}

/// Whether values of this kind can have the encoding.
constexpr bool canEncode(PageEncoding encoding, Physical physical) {
  using enum Physical;
  switch (encoding) {
    case PageEncoding::Runs:
      return physical == Boolean;
    case PageEncoding::Deltas:
      return physical == Int32 || physical == Int64;
    case PageEncoding::DeltaLengths:
      return physical == Bytes;
    case PageEncoding::DeltaStrings:
      return physical == Bytes || physical == FixedBytes;
    case PageEncoding::SplitBytes:
      return physical != Bytes && physical != Boolean;
    default:
      return encoding == PageEncoding::Plain || isCoded(encoding);
  }
}

/// Of the stored values, where the type counts microseconds and they do not.
enum class Unit : uint8_t { Same, Millis, Nanos };

/// Converts a stored time as DuckDB does, which keeps the order. False if it overflows.
constexpr bool toMicros(int64_t& ticks, Unit unit) {
  if (unit == Unit::Same || ticks == INT64_MAX || ticks == -INT64_MAX) return true;
  if (unit == Unit::Millis) return !__builtin_mul_overflow(ticks, 1000, &ticks);
  ticks /= 1000;
  return true;
}

/// An INT96 is the nanoseconds of a day, and then its Julian number. As in DuckDB, the sum wraps.
constexpr uint64_t microsOfInt96(int64_t nanos, uint32_t day) {
  constexpr uint64_t kDayOfEpoch = 2'440'588;
  constexpr uint64_t kMicrosInDay = 86'400'000'000;
  return (day - kDayOfEpoch) * kMicrosInDay + static_cast<uint64_t>(nanos / 1000);
}

/// Of the groups in a schema. DuckDB reads a column that lies deeper.
inline constexpr uint32_t kMostDepth = 32;

constexpr uint32_t bitsOfLevel(uint32_t most) { return most == 0 ? 0 : 32 - __builtin_clz(most); }

constexpr int64_t fromZigzag(uint64_t zigzag) {
  return static_cast<int64_t>((zigzag >> 1) ^ -(zigzag & 1));
}

}  // namespace kiln::parquet
