#pragma once

#include "QueryEngine/Codegen/Structures/FoldTree.h"
#include "QueryEngine/Codegen/Structures/RowBuffer.h"

namespace kiln {

/// Finds the nth least value of a short span of rows, with no sort.
///
/// Each row has a bit for each of its neighbours, which says whether that one sorts before it. The
/// bits of a span then count the row's rank in it, and tell which rows are still candidates.
class NeighbourRanks {
 public:
  static constexpr int kMostRows = 128;

  /// Emits the collection of `value`, which is no plain string. NULLs come last.
  /// @param width  The most rows from the start of a span to the end of the last: 32, 64 or 128.
  NeighbourRanks(PipelineBuilder& kernel, const Value& position, const SqlValue& value, int width);
  /// Adds the kernel after that one.
  void finish(ProgramBuilder& builder, Slot rows);

  /// The position of the row that comes `nth` (from 0) among those of `spans`, which have that
  /// many.
  Value find(PipelineBuilder& kernel, const std::vector<RowSpan>& spans, const Value& nth) const;

 private:
  int width_;
  ArrayPtr keys_;     ///< That of row i is element `width_ + i`, so that each has neighbours.
  ArrayPtr earlier_;  ///< Bit k of row i stands for row `i - width_ + k`.
};

}  // namespace kiln
