#include <cmath>

#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

std::string outOfRange(const FunctionCall& call) {
  return concat("Could not cast the ", call[0].type().name(), " value {} to ", call.type.name(),
                ": it is out of range");
}

/// Whether DuckDB holds the type in 128 bits.
bool isWide(const Type& type) { return type.id() == TypeId::Int128 || type.precision() > 18; }

SqlValue toBoolean(const FunctionCall& call) { return SqlValue::boolean(call[0].bits != 0); }

/// Between BOOLEAN, integers and decimals, all of which are scaled integers.
SqlValue rescale(const FunctionCall& call) {
  const int moreDigits = call.type.scale() - call[0].type().scale();
  const Range allowed = call.type.range();
  const Bounded value = call.integer(0);
  if (moreDigits <= 0) {
    const Bounded rounded = roundDivide(value, powerOfTen(-moreDigits));
    return call.checked(rounded, allowed, outOfRange(call), &call[0]).typed(call.type);
  }
  const Int128 factor = powerOfTen(moreDigits);
  const Range before{allowed.min / factor, allowed.max / factor};
  return (call.checked(value, before, outOfRange(call), &call[0]) * factor).typed(call.type);
}

/// DuckDB takes a 128-bit type to a double first, in halves, and so may round more than once.
Value integerToFloat(const Bounded& value, const Type& from, IrType to) {
  constexpr Range kExactOrUnsigned{-(Int128{1} << 53), UINT64_MAX};
  if (isWide(from) && !kExactOrUnsigned.contains(value.range())) {
    return integerToDouble(value.as(kI128)).to(to);
  }
  const IrType first = isWide(from) ? kF64 : to;
  if (value.bits().type() != kI128) return value.as(first).to(to);
  return value.as(kI64).toUnsigned(first).to(to);
}

/// A decimal too long for the float is divided in two parts, as DuckDB does it.
SqlValue toFloat(const FunctionCall& call) {
  const Type& from = call[0].type();
  const IrType to = Facts{.type = call.type}.irType();
  const Bounded value = call.integer(0);
  if (from.scale() == 0) return SqlValue::floating(call.type, integerToFloat(value, from, to));

  const Int128 unit = powerOfTen(from.scale());
  const Value divisor = call.emitter().constant(to, unit);
  const Int128 limit = Int128{1} << (to == kF32 ? 24 : 53);
  const Range exact{-limit, limit};
  SqlValue simple = SqlValue::floating(call.type, value.within(exact).as(to) / divisor);
  if (exact.contains(value.range())) return simple;
  const Bool isLong = value.isOutside(exact);
  const SqlValue inParts = computeIf(isLong, [&] {
    const Value whole = integerToFloat(value / unit, from, to);
    return SqlValue::floating(call.type, whole + integerToFloat(value % unit, from, to) / divisor);
  });
  return choose(call.context, isLong, inParts, simple);
}

SqlValue betweenFloats(const FunctionCall& call) {
  const Value result = call[0].bits.to(Facts{.type = call.type}.irType());
  if (call.type.id() == TypeId::Float) {
    call.raiseIf(isInfinite(result) & isFinite(call[0].bits), outOfRange(call), &call[0]);
  }
  return SqlValue::floating(call.type, result);
}

/// `whole`, a double with no fraction that is less than 2^127 in magnitude if `fits`.
SqlValue wholeToInteger(const FunctionCall& call, const Value& whole, const Bool& fits) {
  call.raiseIf(!fits, outOfRange(call), &call[0]);
  const Range range = call.type.range();
  const Value safe = select(fits, whole, 0);
  if (call.type.id() == TypeId::UInt64) {
    return SqlValue::integer(call.type, safe.toUnsigned(kI64).toUnsigned(kI128), range);
  }
  return SqlValue::integer(call.type, safe.to(narrowestInteger(range)), range);
}

SqlValue floatToInteger(const FunctionCall& call) {
  const Range range = call.type.range();
  const Value x = call[0].bits.to(kF64);
  const Value whole = floatIntrinsic("llvm.rint", x);
  const Value least = floatLike(x, static_cast<double>(range.min));
  const Value beyond = floatLike(x, std::ldexp(1.0, bitWidth(static_cast<UInt128>(range.max))));
  const Bool isHighEnough = call.type.id() == TypeId::Int128 ? x > least : x >= least;
  return wholeToInteger(call, whole, isHighEnough & (whole < beyond));
}

SqlValue floatToDecimal(const FunctionCall& call) {
  const Value x = call[0].bits.to(kF64);
  const Value rounded = floatIntrinsic("llvm.round", x * powerOfTen(call.type.scale()));
  const Value whole = rounded.to(call[0].bits.type()).to(kF64);
  const auto fits = [&](const Value& number) {
    return floatIntrinsic("llvm.fabs", number) < powerOfTen(call.type.precision());
  };
  return wholeToInteger(call, whole, fits(rounded) & fits(whole));
}

}  // namespace

ScalarEmitters numericCasts() {
  return KILN_EMITTERS(toBoolean, rescale, toFloat, betweenFloats, floatToInteger, floatToDecimal);
}

Value integerToDouble(const Value& integer) {
  if (integer.type() != kI128) return integer.to(kF64);
  const Value low = integer.to(kI64);
  const Value high = (integer >> 64).to(kI64);
  return select(high == -1, -(~low).toUnsigned(kF64) - 1,
                low.toUnsigned(kF64) + high.to(kF64) * (Int128{1} << 64));
}

}  // namespace kiln
