#pragma once

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Tuples/KeyLayout.h"

namespace kiln {

/// One value of each row, sorted by the row's group and then by keys of the caller's. One huge
/// group is thus as parallel as many small ones.
class GroupOrder {
 public:
  /// Emits the collection of a row.
  void collect(PipelineBuilder& kernel, const Flow& flow, const Key& group, const Lazy& value,
               const std::vector<SortKey>& order, double estimatedRows);
  /// Adds the sort, once that kernel is generated.
  void sort() { rows_ = pending_(std::nullopt); }

  /// The sorted positions.
  const RowSet& rows() const { return rows_; }
  /// Emits the search for the kI64 position of a group's first row.
  Value startOf(PipelineBuilder& kernel, const Key& group) const;
  SqlValue valueAt(PipelineBuilder& kernel, const Value& position) const;

 private:
  /// A key that orders the groups in some way, in as few parts as it can.
  Key shortened(PipelineBuilder& kernel, const Key& group) const;

  KeyLayout groups_;
  PendingSort pending_;
  RowSet rows_;
};

}  // namespace kiln
