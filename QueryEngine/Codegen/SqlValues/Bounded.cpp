#include "QueryEngine/Codegen/SqlValues/Bounded.h"

#include <algorithm>

#include "Shared/Log.h"

namespace kiln {
namespace {

bool overflows(IntOp op, Int128 a, Int128 b, Int128& result) {
  if (op == IntOp::Add) return __builtin_add_overflow(a, b, &result);
  if (op == IntOp::Subtract) return __builtin_sub_overflow(a, b, &result);
  return __builtin_mul_overflow(a, b, &result);
}

/// Both at a width that holds either.
std::pair<Value, Value> aligned(const Bounded& a, const BoundedOperand& operand) {
  const Bounded b = operand.beside(a);
  const IrType type = narrowestInteger(a.range().unite(b.range()));
  return {a.as(type), b.as(type)};
}

/// Shows LLVM the zero bits at the top, so that it picks a widening multiplication.
Value factor(const Bounded& value, IrType type) {
  for (const IrType half : {kI32, kI64}) {
    if (!value.mayBeNegative() && half.bits < type.bits && value.range().max >> half.bits == 0) {
      return value.as(half).toUnsigned(type);
    }
  }
  return value.as(type);
}

/// The narrowest width for an unsigned division of these.
IrType unsignedWidth(const Bounded& a, Int128 divisor) {
  const int bits = bitWidth(static_cast<UInt128>(std::max(a.range().max, divisor)));
  if (bits <= 32) return kI32;
  return bits <= 64 ? kI64 : kI128;
}

IrType signedWidth(const Bounded& a, Int128 divisor) {
  return narrowestInteger(a.range().unite({divisor, divisor}));
}

Bounded fromUnsigned(const Value& bits, const Range& range) {
  return {bits.toUnsigned(narrowestInteger(range)), range};
}

/// `a - quotient * divisor`, which is known to lie in `range`: only its low bits are worked out.
Bounded leftOver(const Bounded& a, const Bounded& quotient, Int128 divisor, const Range& range) {
  const IrType type = narrowestInteger(range);
  return {a.as(type) - quotient.as(type) * divisor, range};
}

}  // namespace

std::optional<Range> rangeOf(IntOp op, const Range& a, const Range& b) {
  Range range{kInt128Max, kInt128Min};
  for (const Int128 x : {a.min, a.max}) {
    for (const Int128 y : {b.min, b.max}) {
      Int128 corner = 0;
      if (overflows(op, x, y, corner)) return std::nullopt;
      range = range.unite({corner, corner});
    }
  }
  return range;
}

Range intersect(const Range& a, const Range& b) {
  return {std::clamp(a.min, b.min, b.max), std::clamp(a.max, b.min, b.max)};
}

Int128 floorDivide(Int128 value, Int128 divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

Bounded::Bounded(const Value& bits, const Range& range)
    : bits_(bits.to(narrowestInteger(range))), range_(range) {}

Value Bounded::as(IrType type) const {
  const bool isSigned = mayBeNegative() || type.kind == IrType::Kind::Float;
  return isSigned ? bits_.to(type) : bits_.toUnsigned(type);
}

Bool Bounded::isOutside(const Range& allowed) const {
  Bool outside = emitter().boolean(false);
  if (range_.min < allowed.min) outside = outside | (*this < allowed.min);
  if (range_.max > allowed.max) outside = outside | (*this > allowed.max);
  return outside;
}

Bounded exactly(IntOp op, const Bounded& a, const Bounded& b) {
  const std::optional<Range> range = rangeOf(op, a.range(), b.range());
  KILN_CHECK(range.has_value());
  // An operand may be wider than the result: its low bits decide the result's.
  const IrType type = narrowestInteger(*range);
  if (op == IntOp::Multiply) return {factor(a, type) * factor(b, type), *range};
  return {op == IntOp::Add ? a.as(type) + b.as(type) : a.as(type) - b.as(type), *range};
}

Bounded operator+(const Bounded& a, const BoundedOperand& b) {
  return exactly(IntOp::Add, a, b.beside(a));
}
Bounded operator-(const Bounded& a, const BoundedOperand& b) {
  return exactly(IntOp::Subtract, a, b.beside(a));
}
Bounded operator*(const Bounded& a, const BoundedOperand& b) {
  return exactly(IntOp::Multiply, a, b.beside(a));
}
Bounded operator-(const Bounded& a) { return Bounded(a.emitter(), 0) - a; }

Bool operator==(const Bounded& a, const BoundedOperand& b) {
  const auto [x, y] = aligned(a, b);
  return x == y;
}
Bool operator!=(const Bounded& a, const BoundedOperand& b) { return !(a == b); }
Bool operator<(const Bounded& a, const BoundedOperand& b) {
  const auto [x, y] = aligned(a, b);
  return x < y;
}
Bool operator>(const Bounded& a, const BoundedOperand& b) { return b.beside(a) < a; }
Bool operator<=(const Bounded& a, const BoundedOperand& b) { return !(a > b); }
Bool operator>=(const Bounded& a, const BoundedOperand& b) { return !(a < b); }

Bounded minimum(const Bounded& a, const BoundedOperand& b) {
  const Range other = b.beside(a).range();
  const auto [x, y] = aligned(a, b);
  return {minimum(x, y), {std::min(a.range().min, other.min), std::min(a.range().max, other.max)}};
}

Bounded maximum(const Bounded& a, const BoundedOperand& b) {
  const Range other = b.beside(a).range();
  const auto [x, y] = aligned(a, b);
  return {maximum(x, y), {std::max(a.range().min, other.min), std::max(a.range().max, other.max)}};
}

Bounded clamp(const Bounded& a, const BoundedOperand& low, const BoundedOperand& high) {
  return minimum(maximum(a, low), high);
}

Bounded select(const Bool& condition, const Bounded& ifTrue, const BoundedOperand& ifFalse) {
  if (condition.isAlways(true)) return ifTrue;
  if (condition.isAlways(false)) return ifFalse.beside(ifTrue);
  const auto [x, y] = aligned(ifTrue, ifFalse);
  return {select(condition, x, y), ifTrue.range().unite(ifFalse.beside(ifTrue).range())};
}

Bounded operator/(const Bounded& a, Int128 divisor) {
  if (divisor == 1) return a;
  const Range range{a.range().min / divisor, a.range().max / divisor};
  if (a.mayBeNegative()) return {a.as(signedWidth(a, divisor)) / divisor, range};
  return fromUnsigned(divideUnsigned(a.as(unsignedWidth(a, divisor)), divisor), range);
}

Bounded operator%(const Bounded& a, Int128 divisor) {
  const Range range{std::clamp<Int128>(a.range().min, 1 - divisor, 0),
                    std::clamp<Int128>(a.range().max, 0, divisor - 1)};
  return leftOver(a, a / divisor, divisor, range);
}

Bounded floorDivide(const Bounded& a, Int128 divisor) {
  if (!a.mayBeNegative() || divisor == 1) return a / divisor;
  // For a negative x, ~x is -x - 1 and floor(x / d) is ~(~x / d).
  const Value bits = a.as(signedWidth(a, divisor));
  const Value sign = bits >> (bits.type().bits - 1);
  return {divideUnsigned(bits ^ sign, divisor) ^ sign,
          {floorDivide(a.range().min, divisor), floorDivide(a.range().max, divisor)}};
}

Bounded floorModulo(const Bounded& a, Int128 divisor) {
  if (!a.mayBeNegative()) return a % divisor;
  return leftOver(a, floorDivide(a, divisor), divisor, {0, divisor - 1});
}

Bounded roundDivide(const Bounded& a, Int128 divisor) {
  if (divisor == 1) return a;
  const Int128 half = divisor / 2;
  if (!a.mayBeNegative()) return (a + half) / divisor;
  return (a + select(a < 0, Bounded(a.emitter(), -half), half)) / divisor;
}

}  // namespace kiln
