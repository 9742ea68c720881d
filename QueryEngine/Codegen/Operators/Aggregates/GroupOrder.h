#pragma once

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Structures/Grouping.h"
#include "QueryEngine/Codegen/Tuples/KeyLayout.h"

namespace kiln {

/// One value of each row, sorted by the row's group and then by keys of the caller's. One huge
/// group is thus as parallel as many small ones.
class GroupOrder {
 public:
  /// Emits the collection of a row.
  void collect(PipelineBuilder& kernel, const Flow& flow, const Key& group, const Lazy& value,
               const std::vector<SortKey>& order, double estimatedRows, double estimatedGroups);
  /// Adds the sort, once that kernel is generated.
  void sort();

  /// The sorted positions.
  const RowSet& rows() const { return rows_; }
  /// The kI64 position of a group's first row.
  Value startOf(PipelineBuilder& kernel, const Key& group) const;
  SqlValue valueAt(PipelineBuilder& kernel, const Value& position) const;

 private:
  /// A key that orders the groups in some way, in as few parts as it can.
  Key shortened(PipelineBuilder& kernel, const Key& group) const;

  KeyLayout groups_;
  ProgramBuilder* builder_ = nullptr;
  GroupTablePtr numbers_;  ///< Its slots stand for keys that have text, or are wide and many.
  std::optional<Slot> numberCount_;  ///< Set where a search for each group would cost too much.
  ArrayPtr starts_;                  ///< Then, by the group's number.
  PendingSort pending_;
  RowSet rows_;
};

}  // namespace kiln
