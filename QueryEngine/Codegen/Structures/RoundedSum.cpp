#include "QueryEngine/Codegen/Structures/RoundedSum.h"

#include <cmath>

#include "QueryEngine/Codegen/Structures/DoubleSum.h"
#include "QueryEngine/Runtime/FixedPoint.h"

namespace kiln {
namespace {

constexpr IrType kBoundedSum = IrType::integer(3 * 64);
constexpr IrType kFixedPoint = IrType::integer(runtime::kFixedPointWords * 64);

/// The words of the quick state. `kLost` is infinite once finite values have overflowed.
enum Part : uint8_t { kHigh, kLow, kLost };

Value partOf(const Value& state, Part part) {
  return shiftRightUnsigned(state, 64 * part).to(kI64).bitcast(kF64);
}

Value asPart(const Value& number, Part part) {
  return number.bitcast(kI64).toUnsigned(kBoundedSum) << (64 * part);
}

Bool isFinite(const Value& number) { return number - number == 0; }

Value magnitude(const Value& number) {
  return number.emitter().callIntrinsic("llvm.fabs", kF64, {number});
}

/// What to add to the bound when adding `a` and `b` has left `residue`, which is not 0. A residue
/// that is not finite comes from an infinity or NaN among the values, or else from an overflow.
Value lossOf(const Value& residue, const Value& a, const Value& b) {
  const Value overflow = select(isFinite(a) & isFinite(b), a.emitter().floating(kF64, INFINITY), 0);
  return select(isFinite(residue), magnitude(residue), overflow);
}

Value wordsOf(const Value& fixedPoint) {
  const Value words = fixedPoint.emitter().stackBytes(kFixedPoint.bytes());
  fixedPoint.emitter().store(words, fixedPoint);
  return words;
}

}  // namespace

Accumulator roundedSumAccumulator(Kernel& kernel) {
  if (kernel.builder().options().wideSums) return {Accumulator::Kind::WideSum, kFixedPoint};
  return {Accumulator::Kind::BoundedSum, kBoundedSum};
}

Value roundedSumContribution(Kernel& kernel, const Value& number) {
  if (!kernel.builder().options().wideSums) return number.bitcast(kI64);
  Emitter& emit = kernel.emitter();
  const Value words = emit.stackBytes(kFixedPoint.bytes());
  emit.callRuntime("kiln_to_fixed_point", kVoid, {words, number});
  return emit.load(kFixedPoint, words);
}

Value roundedSumOf(Kernel& kernel, const Value& state) {
  Emitter& emit = kernel.emitter();
  if (state.type() == kFixedPoint) {
    return emit.callRuntime("kiln_from_fixed_point", kF64, {wordsOf(state)});
  }
  const Value high = partOf(state, kHigh);
  const Value lost = partOf(state, kLost);
  const auto [rounded, rest] = DoubleSum::sum(high, partOf(state, kLow));
  // Generous, since the bound and the two sums below are rounded too.
  const Value margin = lost + lost + magnitude(rest) * emit.floating(kF64, 0x1p-50);
  const Bool certain =
      (rounded + (rest + margin) == rounded) & (rounded + (rest - margin) == rounded);
  kernel.refuseIf((lost != 0) & !certain & (isFinite(high) | !isFinite(lost)),
                  std::string(kSumInDoubt));
  const Value special = select(high == high, high, emit.floating(kF64, NAN));
  return select(isFinite(high), rounded, special);
}

Value roundedSpreadOf(const Value& products, const Value& first, const Value& second,
                      const Value& count) {
  return count.emitter().callRuntime("kiln_fixed_point_spread", kF64,
                                     {wordsOf(products), wordsOf(first), wordsOf(second), count});
}

Value addBoundedSums(const Value& a, const Value& b) {
  Emitter& emit = a.emitter();
  const Value first = partOf(a, kHigh);
  const Value second = partOf(b, kHigh);
  const DoubleSum highs = DoubleSum::sum(first, second);
  const Variable low = emit.variable(partOf(a, kLow));
  const Variable lost = emit.variable(partOf(a, kLost));
  const auto addToLow = [&](const Value& number) {
    const DoubleSum lows = DoubleSum::sum(low.get(), number);
    low.set(lows.high);
    emit.ifRarely(lows.low != 0, [&] { lost.set(lost.get() + lossOf(lows.low, first, second)); });
  };
  addToLow(highs.low);
  // This folds away for the contribution of a row.
  emit.ifThen(shiftRightUnsigned(b, 64) != 0, [&] {
    addToLow(partOf(b, kLow));
    lost.set(lost.get() + partOf(b, kLost));
  });
  return asPart(highs.high, kHigh) | asPart(low.get(), kLow) | asPart(lost.get(), kLost);
}

void addToSharedBoundedSum(Kernel& kernel, const Value& address, const Value& value) {
  Emitter& emit = kernel.emitter();
  const auto add = [&](Part part, const Value& number) {
    return atomicUpdate(AtomicOp::Add, address + part * sizeof(double), number,
                        kernel.atomicScope());
  };
  emit.ifThen(value != 0, [&] {
    // The value that an addition found tells exactly what it rounded away.
    const Value high = partOf(value, kHigh);
    const Value before = add(kHigh, high);
    const Variable lost = emit.variable(partOf(value, kLost));
    for (const Value& low : {DoubleSum::sum(before, high).low, partOf(value, kLow)}) {
      emit.ifThen(low != 0, [&] {
        const Value residue = DoubleSum::sum(add(kLow, low), low).low;
        emit.ifRarely(residue != 0, [&] { lost.set(lost.get() + lossOf(residue, before, high)); });
      });
    }
    emit.ifRarely(lost.get() != 0, [&] { add(kLost, lost.get()); });
  });
}

}  // namespace kiln
