#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

std::string overflowIn(std::string_view operation, const Type& type) {
  return concat("Overflow in ", operation, " of ", type.name());
}

void requireOneScale(const FunctionCall& call) {
  for (const SqlValue& arg : call.args) {
    if (arg.type().scale() != call.type.scale()) call.unsupported("with two scales");
  }
}

SqlValue checkedArithmetic(const FunctionCall& call, IntOp op, std::string_view operation) {
  return call
      .checked(op, call.integer(0), call.integer(1), call.type.range(),
               overflowIn(operation, call.type))
      .typed(call.type);
}

SqlValue add(const FunctionCall& call) {
  if (call.type.isFloating()) return SqlValue::floating(call.type, call[0].bits + call[1].bits);
  requireOneScale(call);
  return checkedArithmetic(call, IntOp::Add, "addition");
}

SqlValue subtract(const FunctionCall& call) {
  if (call.type.isFloating()) return SqlValue::floating(call.type, call[0].bits - call[1].bits);
  requireOneScale(call);
  return checkedArithmetic(call, IntOp::Subtract, "subtraction");
}

SqlValue multiply(const FunctionCall& call) {
  if (call.type.isFloating()) return SqlValue::floating(call.type, call[0].bits * call[1].bits);
  if (call[0].type().scale() + call[1].type().scale() != call.type.scale()) {
    call.unsupported("with a scale that is not the sum of its arguments'");
  }
  const SqlValue product = checkedArithmetic(call, IntOp::Multiply, "multiplication");
  if (product.facts.range.min == kInt128Min) {  // DuckDB multiplies magnitudes, and it has none.
    call.raiseIf((Bounded(product) == kInt128Min) & (call.integer(0) != 1) & (call.integer(1) != 1),
                 overflowIn("multiplication", call.type));
  }
  return product;
}

SqlValue identity(const FunctionCall& call) { return call[0]; }

SqlValue negate(const FunctionCall& call) {
  if (call.type.isFloating()) return SqlValue::floating(call.type, -call[0].bits);
  const Range range = call.type.range();
  const Bounded value = call.integer(0);
  if (range.min == 0) {  // DuckDB lets unsigned integers wrap here.
    return select(value != 0, -value + (range.max + 1), 0).within(range).typed(call.type);
  }
  return call
      .checked(IntOp::Subtract, Bounded(call.emitter(), 0), value, range,
               overflowIn("negation", call.type))
      .typed(call.type);
}

SqlValue absolute(const FunctionCall& call) {
  if (call.type.isFloating())
    return SqlValue::floating(call.type, floatIntrinsic("llvm.fabs", call[0].bits));
  const Int128 largest = call.type.range().max;
  const Bounded value =
      call.checked(call.integer(0), {-largest, kInt128Max}, "Overflow on abs({})", &call[0]);
  if (!value.mayBeNegative()) return value.typed(call.type);
  return maximum(value, -value).within({0, kInt128Max}).typed(call.type);
}

SqlValue sign(const FunctionCall& call) {
  const Value& bits = call[0].bits;
  return (Bounded(bits > 0) - Bounded(bits < 0)).typed(call.type);
}

SqlValue divideFloats(const FunctionCall& call) {
  const SqlValue quotient = SqlValue::floating(call.type, call[0].bits / call[1].bits);
  return call.name == "/" ? quotient : quotient.nullIf(call[1].bits == 0);
}

/// The greatest magnitude in `range`, or nearly so for the least 128-bit integer.
Int128 magnitude(const Range& range) {
  return std::max(range.max, range.min == kInt128Min ? kInt128Max : -range.min);
}

/// The quotient or the remainder, for a divisor that is only known when the code runs.
SqlValue divideByVariable(const FunctionCall& call, bool wantsRemainder) {
  const Bounded a = call.integer(0);
  const Bounded b = call.integer(1);
  const Int128 least = call.type.range().min;
  if (call.type.isInteger() && least < 0 && a.range().min == least && b.range().contains(-1)) {
    call.raiseIf((a == least) & (b == -1), overflowIn("division", call.type));
  }
  const Int128 limit = magnitude(a.range());
  Range range{std::min<Int128>(a.range().min, 0), std::max<Int128>(a.range().max, 0)};
  if (wantsRemainder) {
    const Int128 divisors = magnitude(b.range());
    if (divisors > 0 && divisors < kInt128Max)
      range = intersect(range, {1 - divisors, divisors - 1});
  } else if (b.mayBeNegative()) {
    range = intersect(range.unite({-limit, limit}), call.type.range());
  }
  const IrType type = narrowestInteger(a.range().unite(b.range()).unite(range));
  const Value x = a.as(type);
  const Value y = b.as(type);
  Value bits;
  // The divisor is made safe whatever its range, which does not hold beneath a NULL.
  if (!a.mayBeNegative() && !b.mayBeNegative()) {
    const Value divisor = maximumUnsigned(y, 1);
    bits = wantsRemainder ? remainderUnsigned(x, divisor) : divideUnsigned(x, divisor);
  } else {
    const Value divisor = select((y != 0) & (y != -1), y, 1);
    bits = wantsRemainder ? x % divisor : select(y == -1, -x, x / divisor);
  }
  const SqlValue result = SqlValue::integer(call.type, bits, range);
  return b.range().contains(0) ? result.nullIf(y == 0) : result;
}

SqlValue divideIntegers(const FunctionCall& call) {
  const auto* divisor = call.literal<Int128>(1);
  if (divisor == nullptr || *divisor <= 0) return divideByVariable(call, false);
  return (call.integer(0) / *divisor).typed(call.type);
}

SqlValue modulo(const FunctionCall& call) {
  if (call.type.isFloating()) return SqlValue::floating(call.type, call[0].bits % call[1].bits);
  requireOneScale(call);
  const auto* divisor = call.literal<Int128>(1);
  if (divisor == nullptr || *divisor <= 0) return divideByVariable(call, true);
  return (call.integer(0) % *divisor).typed(call.type);
}

/// The least range of the form [0, 2^n) or [-2^n, 2^n) that holds `range`.
Range wholeBits(const Range& range) {
  const int bits = bitWidth(static_cast<UInt128>(std::max({range.max, ~range.min, Int128{0}})));
  const auto max = static_cast<Int128>((UInt128{1} << bits) - 1);
  return {range.min < 0 ? ~max : 0, max};
}

SqlValue bitwise(const FunctionCall& call) {
  const Bounded a = call.integer(0);
  const Bounded b = call.integer(1);
  const Range range = wholeBits(a.range().unite(b.range()));
  const Value x = a.as(narrowestInteger(range));
  const Value y = b.as(narrowestInteger(range));
  if (call.name != "&")
    return SqlValue::integer(call.type, call.name == "|" ? x | y : x ^ y, range);
  Bounded both(x & y, range);
  if (!a.mayBeNegative()) both = both.within({0, a.range().max});
  if (!b.mayBeNegative()) both = both.within({0, b.range().max});
  return both.typed(call.type);
}

SqlValue bitwiseNot(const FunctionCall& call) {
  const Range range = call.type.range();
  return (Bounded(call.emitter(), range.min == 0 ? range.max : -1) - call.integer(0))
      .typed(call.type);
}

int bitsOf(const Type& type) { return bitWidth(type.range().span()); }

SqlValue bitCount(const FunctionCall& call) {
  const int bits = bitsOf(call[0].type());
  const Value own = call[0].bits.to(IrType::integer(bits));
  return SqlValue::integer(call.type, countOnes(own), {0, bits});
}

SqlValue shiftLeft(const FunctionCall& call) {
  const Range natural{0, kInt128Max};
  const Bounded value =
      call.checked(call.integer(0), natural, "Cannot left-shift negative number {}", &call[0]);
  const Bounded count =
      call.checked(call.integer(1), natural, "Cannot left-shift by negative number {}", &call[1]);
  // A count beyond the type's bits overflows all but 0, and so does the greatest count within them.
  const Bounded limited = clamp(count, 0, bitsOf(call.type));
  const Range factors{1, Int128{1} << static_cast<int>(limited.range().max)};
  const IrType type = narrowestInteger(factors);
  const Value factor = call.emitter().constant(type, 1) << (limited.as(type) & (type.bits - 1));
  return call
      .checked(IntOp::Multiply, value, Bounded(factor, factors), call.type.range(),
               overflowIn("left shift", call.type))
      .typed(call.type);
}

SqlValue shiftRight(const FunctionCall& call) {
  const Bounded value = call.integer(0);
  const Bounded count = call.integer(1);
  const IrType type = value.bits().type();
  const Value shifted = value.bits() >> clamp(count, 0, type.bits - 1).as(type);
  return SqlValue::integer(call.type,
                           select(!count.isOutside({0, bitsOf(call.type) - 1}), shifted, 0),
                           value.range().unite({0, 0}));
}

}  // namespace

ScalarEmitters arithmeticFunctions() {
  return KILN_EMITTERS(add, subtract, multiply, divideFloats, divideIntegers, modulo, identity,
                       negate, absolute, sign, bitwise, bitwiseNot, bitCount, shiftLeft,
                       shiftRight);
}

}  // namespace kiln
