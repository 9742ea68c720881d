#pragma once

#include "QueryEngine/Codegen/Structures/Accumulator.h"
#include "QueryEngine/Codegen/Structures/RowSet.h"
#include "QueryEngine/Codegen/Tuples/Layout.h"

namespace kiln {

class RowMarks;

/// The positions from `begin` up to, not including, `end`. Both are kI64.
struct RowSpan {
  Value begin;
  Value end;
};

/// Folds accumulators over spans of fewer than 2^32 rows, in a few steps however long a span is.
///
/// Rows form blocks, within which each row holds the fold from the block's start, and the blocks'
/// totals are the rows of the next level. One kernel builds each level, one worker each block, so
/// no worker waits for another, and floats are added in the same order on every run.
class FoldTree {
 public:
  struct Input {
    Accumulator accumulator;
    ArrayPtr contributions;  ///< One for each row.
  };

  enum class Spans : uint8_t {
    Prefixes,  ///< Each begins at row 0 or at a restart, and holds no later one.
    Any,
    Short,  ///< Each is folded row by row, so nothing is built.
  };

  /// Adds the kernels that build it, over the positions of `rows`.
  /// @param restarts  For Prefixes. May be null.
  FoldTree(ProgramBuilder& builder, const RowSet& rows, std::vector<Input> inputs, Spans spans,
           const RowMarks* restarts = nullptr);

  /// Each accumulator's state, which is 0 for an empty span.
  std::vector<Value> fold(PipelineBuilder& kernel, const RowSpan& span) const;

 private:
  /// An array for each accumulator.
  using Arrays = std::vector<ArrayPtr>;
  struct Level {
    Arrays values;
    Arrays prefixes;
    Arrays suffixes;
  };
  /// Where one level lies in its arrays.
  struct Place {
    Slot first;
    Slot size;
  };
  class State;

  void build(ProgramBuilder& builder, int depth, Place own, Place above,
             const RowMarks* restarts) const;
  void foldPrefix(PipelineBuilder& kernel, const RowSpan& span, const State& state) const;
  void foldAny(PipelineBuilder& kernel, const RowSpan& span, const State& state) const;
  Value blocksOf(const Value& size) const;

  Slot rows_;
  Spans spans_;
  int blockBits_;
  std::vector<Accumulator> accumulators_;
  Level leaves_;
  Level upper_;  ///< All the other levels, one after another.
};

}  // namespace kiln
