#pragma once

#include "QueryEngine/Codegen/Structures/RowMarks.h"

namespace kiln {

/// Finds the nth least value of any spans of rows, in one step for each bit of the number of rows.
///
/// It is a wavelet matrix over the rows' ranks. From the highest bit down, each level marks the
/// rows whose rank has that bit, and then moves them behind the others. A span stays a span among
/// either kind, and its number of marks tells which kind the wanted rank is.
class RankTree {
 public:
  struct Move {
    Value rank;
    Value position;
  };
  using Mover = FunctionRef<Move(PipelineBuilder&, const Value& number)>;

  /// Adds the kernels that build it.
  /// @param rankOf  Gives each row once, in any order. Ranks may repeat.
  RankTree(ProgramBuilder& builder, const RowSet& rows, uint64_t highestRank, Mover rankOf);

  /// How many rows of `span` have a lower rank.
  Value countBelow(PipelineBuilder& kernel, RowSpan span, const Value& rank) const;

  /// The rank, among all rows, of the one that comes `nth` (from 0) among those of `spans`. It is
  /// arbitrary if they have too few. All are kI64.
  Value find(PipelineBuilder& kernel, std::vector<RowSpan> spans, const Value& nth) const;

 private:
  /// The rows in one level's order.
  struct Ranks {
    ArrayPtr values;
    ArrayPtr flags;  ///< The bit that the level marks.
  };

  Ranks arrange(ProgramBuilder& builder, int bit, Mover moveOf) const;
  /// Where `position` of `level` is in the next, among the rows that are `marked` or are not.
  Value follow(PipelineBuilder& kernel, const RowMarks& level, const Value& position,
               const Value& before, const Bool& marked) const;

  Slot rows_;
  std::vector<RowMarks> levels_;
};

}  // namespace kiln
