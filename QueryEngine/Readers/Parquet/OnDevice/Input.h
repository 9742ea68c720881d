#pragma once

#include "QueryEngine/Device/Lanes.h"

// The kernels of this folder trust no byte. They read only within their input and its padding, and
// write only within their output. They say no more than that they failed: the host's decoder then
// reads the column, and names the fault if there is one.

namespace kiln::parquet::kernels {

using namespace lanes;  // NOLINT(google-build-using-namespace): the language of kernels.

/// The most that a page may have, so that positions in bits fit 32 of them.
inline constexpr uint32_t kMostPageBytes = 1 << 27;
inline constexpr uint32_t kMostPageRows = 1 << 24;

/// Bytes that are taken from the front. After a failure there are none.
struct Input {
  const uint8_t* at = nullptr;
  uint32_t left = 0;
  bool failed = false;

  bool require(bool condition) {
    if (!condition) {
      failed = true;
      left = 0;
    }
    return !failed;
  }

  /// Fails too if there are too few.
  Input take(uint64_t count) {
    if (!require(count <= left)) return *this;
    const Input front{at, static_cast<uint32_t>(count)};
    at += count;
    left -= front.left;
    return front;
  }

  /// A little-endian number of up to seven bytes.
  uint64_t number(uint32_t bytes) {
    const Input front = take(bytes);
    return wordAt(front.at) & lowBits(8 * front.left);
  }
  uint32_t byte() { return require(left > 0) ? *take(1).at : 0; }

  uint64_t varint() {
    uint64_t value = 0;
    for (uint32_t shift = 0; require(shift < 64); shift += 7) {
      const uint32_t next = byte();
      value |= uint64_t{next & 0x7F} << shift;
      if (next < 0x80) break;
    }
    return value;
  }
};

/// Bits from the lowest of the first byte on. Its user tests `isPastEnd` at least every 64 bytes.
struct ForwardBits {
  Input bytes;
  uint32_t position = 0;

  uint32_t peek() const { return bitsAt(bytes.at, position); }
  uint32_t take(uint32_t count) {
    const auto bits = static_cast<uint32_t>(peek() & lowBits(count));
    position += count;
    return bits;
  }
  bool isPastEnd() const { return position > 8 * bytes.left; }
  /// What follows the last byte that was begun.
  Input rest() const {
    Input after = bytes;
    after.take((position + 7) / 8);
    return after;
  }
};

}  // namespace kiln::parquet::kernels
