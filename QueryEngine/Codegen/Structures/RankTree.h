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
  /// Adds the kernels that build it.
  /// @param positions  For each rank, the kI32 position of the row that has it.
  RankTree(ProgramBuilder& builder, const RowSet& rows, const Array& positions);

  /// The rank, among all rows, of the one that comes `nth` (from 0) among those of `spans`. It is
  /// arbitrary if they have too few. All are kI64.
  Value find(PipelineBuilder& kernel, std::vector<RowSpan> spans, const Value& nth) const;

 private:
  /// The rows in one level's order.
  struct Ranks {
    ArrayPtr values;
    ArrayPtr flags;  ///< The bit that the level marks.
  };
  struct Move {
    Value rank;
    Value position;
  };

  Ranks arrange(ProgramBuilder& builder, int bit,
                FunctionRef<Move(PipelineBuilder&, const Value& row)> moveOf) const;
  /// Where `position` of `level` is in the next, among the rows that are `marked` or are not.
  Value follow(PipelineBuilder& kernel, const RowMarks& level, const Value& position,
               const Value& before, const Bool& marked) const;

  Slot rows_;
  std::vector<RowMarks> levels_;
};

}  // namespace kiln
