#include <cmath>

#include "QueryEngine/Codegen/SqlValues/Dictionary.h"
#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

Value roundedFloat(std::string_view function, const Value& x) {
  return floatIntrinsic(concat("llvm.", function == "ceiling" ? "ceil" : function), x);
}

Bounded roundedQuotient(std::string_view function, const Bounded& value, Int128 divisor) {
  if (divisor == 1) return value;
  if (function == "round") return roundDivide(value, divisor);
  if (function == "trunc") return value / divisor;
  return function == "floor" ? floorDivide(value, divisor) : -floorDivide(-value, divisor);
}

/// The scale of the result says how many digits stay.
SqlValue toScale(const FunctionCall& call) {
  if (call.type.isFloating()) {
    return SqlValue::floating(call.type, roundedFloat(call.name, call[0].bits));
  }
  const int dropped = call[0].type().scale() - call.type.scale();
  if (dropped < 0) call.unsupported("with a result of a greater scale");
  return roundedQuotient(call.name, call.integer(0), powerOfTen(dropped)).typed(call.type);
}

SqlValue decimalToDigits(const FunctionCall& call) {
  const Int128 digits = call.requireLiteral<Int128>(1);
  if (digits >= 0) return toScale(call);
  const Type& from = call[0].type();
  if (-digits >= from.precision() - from.scale())
    return Bounded(call.emitter(), 0).typed(call.type);
  const int zeros = static_cast<int>(-digits);
  const Int128 divisor = powerOfTen(from.scale() + zeros);
  return (roundedQuotient(call.name, call.integer(0), divisor) * powerOfTen(zeros))
      .typed(call.type);
}

SqlValue roundedInteger(const FunctionCall& call, Int128 digits) {
  if (digits >= 0) return call[0];
  // DuckDB gives 0 past its table of powers.
  if (-digits > (call.type == TypeId::Int128 ? 38 : 18))
    return Bounded(call.emitter(), 0).typed(call.type);
  const Int128 unit = powerOfTen(static_cast<int>(-digits));
  const Bounded value = call.integer(0);
  const Bounded rest = value % unit;
  Bounded units = value / unit;
  if (call.name == "round") units = units + Bounded(rest >= unit / 2) - Bounded(rest <= -unit / 2);
  const Range range = call.type.range();
  return (call.checked(units, {range.min / unit, range.max / unit}, "Overflow in rounding {}",
                       &call[0]) *
          unit)
      .typed(call.type);
}

SqlValue integerToDigits(const FunctionCall& call) {
  if (const auto* digits = call.literal<Int128>(1)) return roundedInteger(call, *digits);
  // A branch for each number of digits, since a division needs a constant.
  const Bounded digits = clamp(call.integer(1), call.type == TypeId::Int128 ? -39 : -19, 0);
  MergedValue result(call.context);
  call.emitter().block([&](Label end) {
    for (Int128 each = digits.range().max; each > digits.range().min; --each) {
      call.emitter().block([&](Label other) {
        call.emitter().jumpIf(digits != each, other);
        result.assign(roundedInteger(call, each));
        call.emitter().jump(end);
      });
    }
    result.assign(roundedInteger(call, digits.range().min));
  });
  return result.result();
}

/// 10^|digits| as the host's `pow` gives it, since that is what DuckDB scales by.
Value scaleFactor(const FunctionCall& call) {
  if (const auto* digits = call.literal<Int128>(1)) {
    const double factor = std::pow(10.0, std::abs(static_cast<double>(*digits)));
    return literalValue(call.context, factor, TypeId::Double).bits;
  }
  constexpr int kFirstInfinite = 309;
  std::vector<double> factors;
  for (int i = 0; i <= kFirstInfinite; ++i) factors.push_back(std::pow(10.0, i));
  const Bounded digits = clamp(call.integer(1), -kFirstInfinite, kFirstInfinite);
  Emitter& emit = call.emitter();
  const Value table = constantArray(call.context, factors);
  return emit.loadInvariant(kF64, emit.element(table, kF64, maximum(digits, -digits).bits()));
}

SqlValue floatToDigits(const FunctionCall& call) {
  const Value x = call[0].bits.to(kF64);
  const Value factor = scaleFactor(call);
  const Bool keepsFraction = !call.integer(1).isOutside({0, kInt128Max});
  const Value result = select(keepsFraction, roundedFloat(call.name, x * factor) / factor,
                              roundedFloat(call.name, x / factor) * factor);
  const Value otherwise = call.name == "round" ? select(keepsFraction, x, 0) : x;
  return SqlValue::floating(call.type,
                            select(isFinite(result), result, otherwise).to(call[0].bits.type()));
}

/// Away from zero, to an even number.
SqlValue even(const FunctionCall& call) {
  const Value& x = call[0].bits;
  const Value up = floatIntrinsic("llvm.ceil", floatIntrinsic("llvm.fabs", x));
  const Value result = select(floatIntrinsic("llvm.floor", up / 2) * 2 == up, up, up + 1);
  return SqlValue::floating(call.type,
                            call.emitter().callIntrinsic("llvm.copysign", kF64, {result, x}));
}

/// A sum over a count, rounded once. One division does that if doubles hold both exactly.
SqlValue averageOf(const FunctionCall& call) {
  constexpr Int128 kExact = Int128{1} << 53;
  Emitter& emit = call.emitter();
  const Bounded sum = call.integer(0);
  const Bounded count = call.integer(1);
  const int scale = call[0].type().scale();
  const Value divisor =
      count.as(kF64) * emit.floating(kF64, static_cast<double>(powerOfTen(scale)));
  const Value quick = sum.within({-kExact, kExact}).as(kF64) / divisor;
  const Bool isLong = sum.isOutside({-kExact, kExact}) |
                      count.isOutside({0, kExact / (powerOfTen(scale) >> scale)});
  if (isLong.isAlways(false)) return SqlValue::floating(call.type, quick);
  const Variable result = emit.variable(quick);
  emit.ifRarely(isLong & (sum != 0) & (count > 0), [&] {
    const Value wide = sum.as(kI128);
    result.set(emit.callRuntime(
        "kiln_rounded_quotient", kF64,
        {wide.to(kI64), (wide >> 64).to(kI64), count.as(kI64), emit.constant(kI32, scale)}));
  });
  return SqlValue::floating(call.type, result.get());
}

/// The decimal times 10^scale.
SqlValue unscaled(const FunctionCall& call) { return call.integer(0).typed(call.type); }

}  // namespace

ScalarEmitters roundingFunctions() {
  return KILN_EMITTERS(toScale, decimalToDigits, integerToDigits, floatToDigits, even, averageOf,
                       unscaled);
}

}  // namespace kiln
