#pragma once

#include "QueryEngine/Ir/Emitter.h"

namespace kiln {

/// A number held as the sum of two doubles, the second being what rounding took from the first.
/// That gives about 32 significant digits.
struct DoubleSum {
  Value high;
  Value low;

  static DoubleSum of(const Value& number) { return {number, number.emitter().floating(kF64, 0)}; }

  /// Exact.
  static DoubleSum sum(const Value& a, const Value& b) {
    const Value rounded = a + b;
    const Value partOfB = rounded - a;
    return {rounded, (a - (rounded - partOfB)) + (b - partOfB)};
  }
  /// Exact.
  static DoubleSum product(const Value& a, const Value& b) {
    const Value rounded = a * b;
    return {rounded, a.emitter().callIntrinsic("llvm.fma", kF64, {a, b, -rounded})};
  }

  static DoubleSum unpack(const Value& bits) {
    return {bits.to(kI64).bitcast(kF64), (bits >> 64).to(kI64).bitcast(kF64)};
  }
  /// As kI128, with `high` in the first eight bytes.
  Value pack() const {
    return high.bitcast(kI64).toUnsigned(kI128) | (low.bitcast(kI64).toUnsigned(kI128) << 64);
  }

  /// The nearest double. Once `high` is infinite or NaN, `low` means nothing.
  Value rounded() const { return select(high - high == 0, high + low, high); }

  DoubleSum operator+(const DoubleSum& other) const {
    const DoubleSum highs = sum(high, other.high);
    return {highs.high, highs.low + (low + other.low)};
  }
  DoubleSum operator-(const DoubleSum& other) const {
    return *this + DoubleSum{-other.high, -other.low};
  }
  DoubleSum operator*(const DoubleSum& other) const {
    const DoubleSum highs = product(high, other.high);
    return {highs.high, highs.low + (high * other.low + low * (other.high + other.low))};
  }
};

}  // namespace kiln
