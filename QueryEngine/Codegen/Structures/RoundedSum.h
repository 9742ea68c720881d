#pragma once

#include "QueryEngine/Codegen/Structures/Accumulator.h"

// The exact sum of doubles, rounded once, and so the same in whatever order they are added.
//
// The quick state is a `DoubleSum` and a bound on what even that has lost, which is nearly always
// nothing, or too little to change the rounded sum. Where it might, the kernel gives up, and the
// query is generated again with `FloatSums::Wide`: a state in fixed point that loses
// nothing. That one is too large for registers, so it stays in its table and is read by address.

namespace kiln {

/// A row contributes a kF64's bits, or to the exact state also a packed `DoubleSum`.
Accumulator roundedSumAccumulator(PipelineBuilder& kernel);
/// The kF64 sum of a finished state.
Value roundedSumOf(PipelineBuilder& kernel, const Value& state);
/// Of three exact states and a kI64: `count * products - first * second`, rounded once.
Value roundedSpreadOf(const Value& products, const Value& first, const Value& second,
                      const Value& count);

/// `Accumulator::combine` and `updateShared` for the quick state.
Value addBoundedSums(const Value& a, const Value& b);
Bool addToSharedBoundedSum(PipelineBuilder& kernel, const Value& address, const Value& value);
/// `updateShared` for the exact state.
void addToWideSum(PipelineBuilder& kernel, const Value& address, const Value& value);

}  // namespace kiln
