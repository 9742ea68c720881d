#pragma once

#include "QueryEngine/Readers/Parquet/OnDevice/Input.h"

// Zstandard's two entropy codes (RFC 8878, section 4). Their tables are built by one lane.

namespace kiln::parquet::kernels {

/// Bits from the mark in the last byte back to the first byte, before which eight more may be read.
class BackwardBits {
 public:
  explicit BackwardBits(const Input& in) : first_(in.at) {
    if (in.left > 0 && in.at[in.left - 1] != 0) {
      left_ = static_cast<int32_t>(8 * (in.left - 1) + highestBit(in.at[in.left - 1]));
    }
  }

  /// Negative if too many were taken.
  int32_t left() const { return left_; }

  /// Leaves only so many.
  void seek(int32_t left) { left_ = left; }
  void prefetchBefore(uint32_t bytes) const {
    prefetch(first_ + greater(left_ / 8 - static_cast<int32_t>(bytes), 0));
  }

  /// Readies the next 57.
  void refill() { window_ = wordAt(first_ + (greater(left_, 0) + 7) / 8 - 8) << (-left_ & 7); }
  /// Seeks, and takes up to 31.
  uint32_t takeAt(int32_t left, uint32_t count) {
    left_ = left - static_cast<int32_t>(count);
    const int32_t lowest = greater(left_, 0);
    return bitsAt(first_, lowest) & ~(~0U << count);
  }
  uint32_t peek(uint32_t count) const {
    return static_cast<uint32_t>(window_ >> 1 >> (63 - count));
  }
  uint32_t take(uint32_t count) {
    const uint32_t bits = peek(count);
    window_ <<= count;
    left_ -= static_cast<int32_t>(count);
    return bits;
  }

 private:
  const uint8_t* first_;
  int32_t left_ = -1;
  uint64_t window_ = 0;
};

/// A table of finite-state entropy.
template <uint32_t MostLog, uint32_t Symbols>
struct StateTable {
  struct State {
    uint32_t bits : 8;
    uint32_t extraBits : 8;  ///< That follow the symbol, for its user to set.
    uint32_t symbol : 6;
    uint32_t next : 10;  ///< Plus `bits` of the input.
  };
  State states[1 << MostLog];
  uint32_t log;
  int16_t shares[Symbols];  ///< Of the states; -1 for less than one.

  /// Builds the table that `in` describes. Gives the bytes that took, or 0.
  uint32_t read(const Input& in) {
    ForwardBits bits{in};
    log = bits.take(4) + 5;
    if (log > MostLog) return 0;
    uint32_t count = 0;
    for (uint32_t left = 1U << log; left > 0;) {
      if (count == Symbols || bits.isPastEnd()) return 0;
      const uint32_t width = highestBit(left + 1);
      const uint32_t spare = (2U << width) - 2 - left;  // So many values take one bit less.
      uint32_t value = bits.take(width);
      if (value >= spare && bits.take(1) != 0) value += (1U << width) - spare;
      shares[count++] = static_cast<int16_t>(value - 1);
      left -= value == 0 ? 1 : value - 1;
      for (uint32_t zeros = 3; value == 1 && zeros == 3;) {
        zeros = bits.take(2);
        if (zeros > Symbols - count) return 0;
        for (uint32_t i = 0; i < zeros; ++i) shares[count++] = 0;
      }
    }
    build(count);
    return bits.isPastEnd() ? 0 : (bits.position + 7) / 8;
  }

  /// From the first `count` shares, which add up to 2^`log`.
  void build(uint32_t count) {
    const uint32_t size = 1U << log;
    uint32_t end = size;
    for (uint32_t symbol = 0; symbol < count; ++symbol) {
      if (shares[symbol] < 0) states[--end].symbol = symbol;
    }
    for (uint32_t symbol = 0, at = 0; symbol < count; ++symbol) {
      for (int i = 0; i < shares[symbol]; ++i) {
        states[at].symbol = symbol;
        do {
          at = (at + size / 2 + size / 8 + 3) & (size - 1);
        } while (at >= end);
      }
      if (shares[symbol] < 0) shares[symbol] = 1;
    }
    for (uint32_t at = 0; at < size; ++at) {
      State& state = states[at];
      const uint32_t rank = shares[state.symbol]++;
      state.bits = log - highestBit(rank);
      state.next = (rank << state.bits) - size;
    }
  }

  State first(BackwardBits& in) const { return states[in.take(log)]; }
  State after(State state, BackwardBits& in) const {
    return states[state.next + in.take(state.bits)];
  }
};

struct HuffmanTable {
  static constexpr uint32_t kMostLog = 11;

  uint16_t entries[1 << kMostLog];  ///< A symbol, and above it the length of its code.
  uint32_t log;
  uint8_t weights[256];
  StateTable<6, kMostLog + 1> weightTable;

  /// Builds the table that `in` describes. Gives the bytes that took, or 0.
  uint32_t read(Input in) {
    const uint32_t header = in.byte();
    const bool isPlain = header >= 128;
    const Input body = in.take(isPlain ? (header - 126) / 2 : header);
    if (body.failed) return 0;
    const uint32_t count = isPlain ? header - 127 : readWeights(body);
    for (uint32_t i = 0; isPlain && i < count; ++i)
      weights[i] = body.at[i / 2] >> (i % 2 == 0 ? 4 : 0) & 15;
    return build(count) ? 1 + body.left : 0;
  }

  /// For one lane.
  bool decode(const Input& stream, uint8_t* to, uint32_t count) const {
    BackwardBits in(stream);
    const uint32_t width = log;
    for (uint32_t i = 0; i < count; ++i) {
      if (i % 32 == 0) in.prefetchBefore(96);
      if (i % 4 == 0) in.refill();
      const uint32_t entry = entries[in.peek(width)];
      in.take(entry >> 8);
      to[i] = static_cast<uint8_t>(entry);
    }
    return in.left() == 0;
  }

 private:
  /// Two states take turns until the bits run out.
  uint32_t readWeights(Input body) {
    const uint32_t described = weightTable.read(body);
    if (described == 0) return 0;
    body.take(described);
    BackwardBits in(body);
    in.refill();
    auto state = weightTable.first(in);
    auto other = weightTable.first(in);
    for (uint32_t count = 0; count < 254 && in.left() >= 0;) {
      weights[count++] = state.symbol;
      in.refill();
      const auto next = weightTable.after(state, in);
      state = other;
      other = next;
      if (in.left() >= 0) continue;
      weights[count] = state.symbol;
      return count + 1;
    }
    return 0;
  }

  /// The last symbol's weight is what fills the table.
  bool build(uint32_t count) {
    uint32_t total = 0;
    for (uint32_t i = 0; i < count; ++i) total += 1U << weights[i] >> 1;
    if (total == 0 || total >= 1U << kMostLog) return false;
    log = highestBit(total) + 1;
    const uint32_t rest = (1U << log) - total;
    if ((rest & (rest - 1)) != 0) return false;
    weights[count] = highestBit(rest) + 1;
    for (uint32_t weight = 1, at = 0; weight <= log; ++weight) {
      for (uint32_t symbol = 0; symbol <= count; ++symbol) {
        if (weights[symbol] != weight) continue;
        for (uint32_t i = 0; i < 1U << (weight - 1); ++i)
          entries[at++] = (log + 1 - weight) << 8 | symbol;
      }
    }
    return true;
  }
};

}  // namespace kiln::parquet::kernels
