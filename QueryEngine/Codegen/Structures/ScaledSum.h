#pragma once

#include "QueryEngine/Codegen/PipelineBuilder.h"
#include "QueryEngine/Codegen/SqlValues/Bounded.h"

namespace kiln {

/// The exact sum of doubles as that of 96-bit integers, whose unit follows from how large the
/// values are expected to be. It holds every bit of those down to 2^-43 of that. At any other value
/// the kernel gives up, and the query is generated again with the states of RoundedSum.h.
class ScaledSum {
 public:
  /// Nothing if so many values of that size do not suit it.
  static std::optional<ScaledSum> of(const Facts& facts, uint64_t maxRows);

  /// The integer of a kF64, in a row that `counts`.
  Bounded integerOf(PipelineBuilder& kernel, const Value& number, const Bool& counts) const;

  static constexpr IrType kSlices = kF64.vector(4);
  bool suitsSlices(uint64_t maxRows) const;
  /// That integer as four digits, the highest first. They are whole doubles, so small that their
  /// sums are exact.
  Value slicesOf(PipelineBuilder& kernel, const Value& number, const Bool& counts) const;
  /// The kI128 that a sum of slices stands for.
  static Value integerOfSlices(const Value& slices);

  /// The nearest kF64 to a kI128 sum of those.
  Value rounded(PipelineBuilder& kernel, const Value& total) const;

 private:
  explicit ScaledSum(int top) : top_(top) {}

  int top_;  ///< Values are within 2 to this power.
};

}  // namespace kiln
