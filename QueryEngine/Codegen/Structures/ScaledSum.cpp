#include "QueryEngine/Codegen/Structures/ScaledSum.h"

#include <array>
#include <bit>
#include <cmath>

namespace kiln {
namespace {

constexpr int kScaledBits = 96;
constexpr int kFractionBits = 52;
constexpr int kSliceBits = kScaledBits / ScaledSum::kSlices.lanes;

Value doubleArgument(PipelineBuilder& kernel, double number) {
  return kernel.argument(kF64, std::bit_cast<uint64_t>(number));
}

Value vectorArgument(PipelineBuilder& kernel, const std::array<double, 4>& lanes) {
  const Value bytes =
      kernel.constantBytes({reinterpret_cast<const char*>(lanes.data()), sizeof(lanes)});
  Value vector;
  kernel.emitter().at(kernel.emitter().entry(),
                      [&] { vector = loadLanes(ScaledSum::kSlices, bytes); });
  return vector;
}

}  // namespace

std::optional<ScaledSum> ScaledSum::of(const Facts& facts, uint64_t maxRows) {
  // Within these, no step overflows or leaves the normal numbers.
  if (!(facts.magnitude > 0x1p-800 && facts.magnitude < 0x1p800) || maxRows > INT32_MAX)
    return std::nullopt;
  return ScaledSum(std::ilogb(facts.magnitude) + 1);
}

Bounded ScaledSum::integerOf(PipelineBuilder& kernel, const Value& number,
                             const Bool& counts) const {
  constexpr int kLowBits = kScaledBits / 2;
  Value rest = number;
  // Adding a number whose last bit is the unit rounds to units, which its bits then count.
  const auto takeUnits = [&](int exponent) {
    const Value large = doubleArgument(kernel, std::ldexp(1.5, kFractionBits + exponent));
    const Value sum = rest + large;
    rest = rest - (sum - large);
    return (sum.bitcast(kI64) - large.bitcast(kI64)).to(kI128);
  };
  const Value high = takeUnits(top_ - kScaledBits + kLowBits);
  const Value low = takeUnits(top_ - kScaledBits);
  const Value size = kernel.emitter().callIntrinsic("llvm.fabs", kF64, {number});
  kernel.stopIf(counts & ((rest != 0) | (size > doubleArgument(kernel, std::ldexp(1, top_)))),
                {.kind = Failure::Kind::SumOffScale});
  constexpr Int128 kMost = Int128{1} << kScaledBits;
  return {(high << kLowBits) + low, {-kMost, kMost}};
}

bool ScaledSum::suitsSlices(uint64_t maxRows) const {
  // With a unit above 1, scaling could turn a tiny value into 0.
  return top_ <= kScaledBits && maxRows <= uint64_t{1} << (kFractionBits + 1 - kSliceBits);
}

Value ScaledSum::slicesOf(PipelineBuilder& kernel, const Value& number, const Bool& counts) const {
  Emitter& emit = kernel.emitter();
  const auto scale = [&](int slices) { return std::ldexp(1, slices * kSliceBits - top_); };
  const Value scaled =
      vectorArgument(kernel, {scale(1), scale(2), scale(3), scale(4)}) * select(counts, number, 0);
  const Value whole = emit.callIntrinsic("llvm.roundeven", kSlices, {scaled});
  const Value zero = emit.floating(kF64, 0);
  const Value above = pushLane(whole, zero) * emit.floating(kF64, 1 << kSliceBits);
  // In the first lane, that is the digit, and in the last what was rounded away.
  const Bool isFirst = laneNumbers(emit, kI32.vector(kSlices.lanes)) == 0;
  const Value tested = scaled - select(!isFirst, whole, 0);
  const Bool fits = emit.callIntrinsic("llvm.fabs", kSlices, {tested}) <=
                    vectorArgument(kernel, {1 << kSliceBits, 1, 1, 0});
  kernel.stopIf(fits.bitcast(IrType::integer(kSlices.lanes)) != -1,
                {.kind = Failure::Kind::SumOffScale});
  return whole - above;
}

Value ScaledSum::integerOfSlices(const Value& slices) {
  Emitter& emit = slices.emitter();
  Value total = emit.constant(kI128, 0);
  for (int lane = 0; lane < kSlices.lanes; ++lane) {
    total =
        (total << kSliceBits) + emit.extractLane(slices.bitcast(kSlices), lane).to(kI64).to(kI128);
  }
  return total;
}

Value ScaledSum::rounded(PipelineBuilder& kernel, const Value& total) const {
  constexpr int kKeptBits = 62;
  const Value size = select(total < 0, -total, total);
  const Value dropped = maximum(-countLeadingZeros(size | 1) + (128 - kKeptBits), 0);
  const Value kept = size >> dropped;
  // The lowest bit tells a tie from what is just above one.
  const Value digits = (kept.to(kI64) | ((kept << dropped) != size).toUnsigned(kI64)).to(kF64);
  const Value unit = doubleArgument(kernel, std::ldexp(1, top_ - kScaledBits)).bitcast(kI64);
  const Value number = digits * (unit + (dropped.to(kI64) << kFractionBits)).bitcast(kF64);
  return select(total < 0, -number, number);
}

}  // namespace kiln
