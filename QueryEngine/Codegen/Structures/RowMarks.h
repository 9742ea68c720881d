#pragma once

#include "QueryEngine/Codegen/Structures/FoldTree.h"

namespace kiln {

/// Some of fewer than 2^32 rows, such as the first of each partition, which can be counted and
/// found by number in one step. Positions and numbers are kI64.
class RowMarks {
 public:
  /// Adds the kernels that index the positions of `rows` whose kI8 in `flags` has `bit` set.
  /// @param onlyCounts  The marks are not listed, which rules out `positionOf` and `runAround`.
  RowMarks(ProgramBuilder& builder, const RowSet& rows, const ArrayPtr& flags, int bit,
           bool onlyCounts = false);

  Bool isMarked(PipelineBuilder& kernel, const Value& position) const;
  /// How many marks come before `position`, which may be the number of rows.
  Value before(PipelineBuilder& kernel, const Value& position) const;
  /// Where the mark of this number is, counting from 0. One past the last gives the number of rows.
  Value positionOf(PipelineBuilder& kernel, const Value& number) const;
  /// From the last mark at or before `position`, which must exist, to the next.
  RowSpan runAround(PipelineBuilder& kernel, const Value& position) const;

 private:
  void pack(ProgramBuilder& builder, Slot rows, const ArrayPtr& flags, int bit) const;
  int pieceBits(const ProgramBuilder& builder) const;
  void list(ProgramBuilder& builder, Slot rows, const FoldTree& totals) const;

  Slot words_;
  Slot pieces_;       ///< Of words: what one worker lists.
  ArrayPtr masks_;    ///< A bit for each row.
  ArrayPtr counts_;   ///< For each word of `masks_`, the marks in it,
  ArrayPtr earlier_;  ///< and those before it.
  ArrayPtr positions_;
};

}  // namespace kiln
