#pragma once

#include <optional>

#include "QueryEngine/Codegen/SqlValues/SqlValue.h"

namespace kiln {

/// The range of `a op b`, unless that leaves 128 bits.
std::optional<Range> rangeOf(IntOp op, const Range& a, const Range& b);

/// What both hold. If that is nothing no row can have the value, and it is one value of `b`.
Range intersect(const Range& a, const Range& b);

/// The quotient rounded down. `divisor` is positive.
Int128 floorDivide(Int128 value, Int128 divisor);

/// A generated integer with a proved range. Its arithmetic is exact, and each step takes the
/// narrowest width that the ranges allow; the caller sees to it that 128 bits are enough.
///
/// Bits outside the range, as beneath a NULL, give arbitrary results but nothing undefined.
class Bounded {
 public:
  /// `bits` is signed and of any width.
  Bounded(const Value& bits, const Range& range);
  explicit Bounded(const SqlValue& value) : Bounded(value.bits, value.facts.range) {}
  explicit Bounded(const Bool& bit) : Bounded(bit.toUnsigned(kI32), {0, 1}) {}
  /// An immediate, which is part of the kernel's code.
  Bounded(Emitter& emit, Int128 value) : Bounded(emit.constant(kI128, value), {value, value}) {}

  const Value& bits() const { return bits_; }
  const Range& range() const { return range_; }
  Emitter& emitter() const { return bits_.emitter(); }
  bool mayBeNegative() const { return range_.min < 0; }

  /// The bits at another width, or as a float.
  Value as(IrType type) const;
  /// The same number, where it is also known to lie in `range`.
  Bounded within(const Range& range) const { return {bits_, intersect(range_, range)}; }
  SqlValue typed(const Type& type) const { return SqlValue::integer(type, bits_, range_); }

  /// Emits only the tests that the range leaves open.
  Bool isOutside(const Range& allowed) const;

 private:
  Value bits_;
  Range range_;
};

/// The right operand of an operation: a `Bounded`, or a C++ integer that becomes an immediate.
class BoundedOperand {
 public:
  BoundedOperand(const Bounded& value) : value_(value) {}
  BoundedOperand(Int128 constant) : constant_(constant) {}
  Bounded beside(const Bounded& other) const {
    return value_ ? *value_ : Bounded(other.emitter(), constant_);
  }

 private:
  std::optional<Bounded> value_;
  Int128 constant_ = 0;
};

Bounded exactly(IntOp op, const Bounded& a, const Bounded& b);
Bounded operator+(const Bounded& a, const BoundedOperand& b);
Bounded operator-(const Bounded& a, const BoundedOperand& b);
Bounded operator*(const Bounded& a, const BoundedOperand& b);
Bounded operator-(const Bounded& a);

Bool operator==(const Bounded& a, const BoundedOperand& b);
Bool operator!=(const Bounded& a, const BoundedOperand& b);
Bool operator<(const Bounded& a, const BoundedOperand& b);
Bool operator<=(const Bounded& a, const BoundedOperand& b);
Bool operator>(const Bounded& a, const BoundedOperand& b);
Bool operator>=(const Bounded& a, const BoundedOperand& b);

Bounded minimum(const Bounded& a, const BoundedOperand& b);
Bounded maximum(const Bounded& a, const BoundedOperand& b);
Bounded clamp(const Bounded& a, const BoundedOperand& low, const BoundedOperand& high);
Bounded select(const Bool& condition, const Bounded& ifTrue, const BoundedOperand& ifFalse);

/// Each `divisor` is positive, and becomes an immediate. These two cut toward zero, as C++ does.
Bounded operator/(const Bounded& a, Int128 divisor);
Bounded operator%(const Bounded& a, Int128 divisor);
Bounded floorDivide(const Bounded& a, Int128 divisor);
/// Never negative.
Bounded floorModulo(const Bounded& a, Int128 divisor);
/// To the nearest; halves go away from zero.
Bounded roundDivide(const Bounded& a, Int128 divisor);

}  // namespace kiln
