#pragma once

#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/Operators/WindowRows.h"
#include "QueryEngine/Codegen/Structures/NeighbourRanks.h"
#include "QueryEngine/Codegen/Structures/RankTree.h"

namespace kiln {

/// The argument of an aggregate over frames, sorted once within each partition. Equal values stay
/// in the order of their rows.
class FrameRanking {
 public:
  /// Each allows one of the three questions below.
  enum class Use : uint8_t { Quantiles, DistinctValues, Mode };

  /// Emits the collection of the input's value.
  /// @param mostRows  Of any frame, where `NeighbourRanks` takes that many; else 0.
  FrameRanking(const AggregateInput& input, const WindowRows& rows, Use use, int mostRows = 0);
  /// Adds the steps after the input's pipeline.
  void finish(ProgramBuilder& builder, const RowSet& rows);

  SqlValue at(PipelineBuilder& kernel, const std::vector<RowSpan>& frame, const Value& nth) const;
  SqlValue distinctValues(PipelineBuilder& kernel, const RowSpan& frame) const;
  /// Takes a step for each row of the frame. Of values that are equally common, gives the first.
  SqlValue commonest(PipelineBuilder& kernel, const RowSpan& frame) const;

 private:
  void storeRanks(ProgramBuilder& builder, const RowSet& rows);

  Use use_;
  StoredPtr values_;
  SortWords::Columns words_;  ///< None if all values are equal.
  Array positions_;
  ArrayPtr ranks_;
  Slot rows_;
  std::optional<RankTree> tree_;
  std::optional<NeighbourRanks> neighbours_;  ///< In place of the sort.
};

}  // namespace kiln
