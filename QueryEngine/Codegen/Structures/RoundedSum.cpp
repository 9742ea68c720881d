#include "QueryEngine/Codegen/Structures/RoundedSum.h"

#include <cmath>

#include "QueryEngine/Codegen/Structures/DoubleSum.h"
#include "QueryEngine/Intrinsics/FixedPoint.h"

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

/// Adds or subtracts an unsigned kI128 at a word of the exact state. A carry is added later than
/// its word, but additions commute.
void addAtWord(PipelineBuilder& kernel, const Value& state, const Value& firstWord,
               const Value& amount, const Bool& subtracts) {
  Emitter& emit = kernel.emitter();
  const Variable word = emit.variable(firstWord);
  const Variable rest = emit.variable(amount);
  emit.whileLoop(
      [&] { return (rest.get() != 0) & (word.get() < runtime::kFixedPointWords); },
      [&] {
        const Value part = rest.get().to(kI64);
        const Value before = atomicUpdate(AtomicOp::Add, emit.element(state, kI64, word.get()),
                                          select(subtracts, -part, part), kernel.atomicScope());
        const Bool carries = lessUnsigned(select(subtracts, before, before + part), part);
        rest.set(shiftRightUnsigned(rest.get(), 64) + carries.toUnsigned(kI128));
        word.set(word.get() + 1);
      });
}

/// `bits` are those of a kF64.
void addDoubleToWideSum(PipelineBuilder& kernel, const Value& state, const Value& bits) {
  constexpr int kFractionBits = 52;
  constexpr int64_t kInfinity = int64_t{0x7FF} << kFractionBits;
  const Value unsignedBits = bits & INT64_MAX;
  const Value shift = maximum((unsignedBits >> kFractionBits) - 1, 0);
  const Value digits = (unsignedBits - (shift << kFractionBits)).to(kI128)
                       << (shift & 63).to(kI128);
  const Value number = bits.bitcast(kF64);
  const Value counts =
      (!(number < 0)).toUnsigned(kI128) | ((!(number > 0)).toUnsigned(kI128) << 64);
  const Bool finite = unsignedBits < kInfinity;
  addAtWord(kernel, state, select(finite, (shift >> 6).to(kI32) + runtime::kCountWords, 0),
            select(finite, digits, counts), finite & (bits < 0));
}

}  // namespace

Accumulator roundedSumAccumulator(PipelineBuilder& kernel) {
  if (kernel.builder().options().floatSums == FloatSums::Wide)
    return {Accumulator::Kind::WideSum, kFixedPoint};
  return {Accumulator::Kind::BoundedSum, kBoundedSum};
}

Value roundedSumOf(PipelineBuilder& kernel, const Value& state) {
  Emitter& emit = kernel.emitter();
  if (state.type() == kPtr) return emit.callRuntime("kiln_from_fixed_point", kF64, {state});
  const Value high = partOf(state, kHigh);
  const Value lost = partOf(state, kLost);
  const auto [rounded, rest] = DoubleSum::sum(high, partOf(state, kLow));
  // Generous, since the bound and the two sums below are rounded too.
  const Value margin = lost + lost + magnitude(rest) * emit.floating(kF64, 0x1p-50);
  const Bool certain =
      (rounded + (rest + margin) == rounded) & (rounded + (rest - margin) == rounded);
  kernel.stopIf((lost != 0) & !certain & (isFinite(high) | !isFinite(lost)),
                {.kind = Failure::Kind::SumInDoubt});
  const Value special = select(high == high, high, emit.floating(kF64, NAN));
  return select(isFinite(high), rounded, special);
}

Value roundedSpreadOf(const Value& products, const Value& first, const Value& second,
                      const Value& count) {
  return count.emitter().callRuntime("kiln_fixed_point_spread", kF64,
                                     {products, first, second, count});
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

Bool addToSharedBoundedSum(PipelineBuilder& kernel, const Value& address, const Value& value) {
  Emitter& emit = kernel.emitter();
  const auto add = [&](Part part, const Value& number) {
    return atomicUpdate(AtomicOp::Add, address + part * sizeof(double), number,
                        kernel.atomicScope());
  };
  const Variable wasInUse = emit.variable(emit.boolean(false));
  emit.ifThen(value != 0, [&] {
    // The value that an addition found tells exactly what it rounded away.
    const Value high = partOf(value, kHigh);
    const Value before = add(kHigh, high);
    wasInUse.set(before != 0);
    const Variable lost = emit.variable(partOf(value, kLost));
    for (const Value& low : {DoubleSum::sum(before, high).low, partOf(value, kLow)}) {
      emit.ifThen(low != 0, [&] {
        const Value residue = DoubleSum::sum(add(kLow, low), low).low;
        emit.ifRarely(residue != 0, [&] { lost.set(lost.get() + lossOf(residue, before, high)); });
      });
    }
    emit.ifRarely(lost.get() != 0, [&] { add(kLost, lost.get()); });
  });
  return wasInUse.test();
}

void addToWideSum(PipelineBuilder& kernel, const Value& address, const Value& value) {
  Emitter& emit = kernel.emitter();
  if (value.type() != kPtr) {
    addDoubleToWideSum(kernel, address, value.to(kI64));
    if (value.type() == kI128) addDoubleToWideSum(kernel, address, (value >> 64).to(kI64));
    return;
  }
  emit.forRange(
      emit.constant(kI32, 0), runtime::kFixedPointWords, 1,
      [&](const Value& word) {
        const Value amount = emit.load(kI64, emit.element(value, kI64, word));
        addAtWord(kernel, address, word, amount.toUnsigned(kI128), emit.boolean(false));
      },
      Unroll::Never);
}

}  // namespace kiln
