#pragma once

#include "QueryEngine/Codegen/Structures/Grouping.h"

namespace kiln {

/// Groups rows in two passes, for tables that no cache would hold. The first writes each row to one
/// of many small partitions, by its hash. In the second, a team finds the equal keys of a partition
/// in its own memory, and lists the groups in a `GroupTable`.
///
/// Rows for which their partition has no room follow the partitions. They, and the rest of that
/// partition, go to the hashed part of the table.
class GroupPartitions {
 public:
  /// Of one row; 0 if the rows cannot be partitioned.
  static size_t rowBytes(ProgramBuilder& builder, const GroupedRow& input);

  /// Emits the first pass, for one row.
  GroupPartitions(PipelineBuilder& kernel, const GroupedRow& input, GroupTable::Shape shape);

  /// Adds the pipeline of the second.
  GroupTablePtr group(ProgramBuilder& builder) const;

 private:
  struct Records;
  struct Sizes;
  class Team;

  /// The address of the position at which this worker goes on in a partition.
  Value nextOfRun(PipelineBuilder& kernel, const Value& partition) const;
  void clearRestOfRuns(PipelineBuilder& kernel) const;

  GroupTable::Shape shape_;
  KeptColumns payload_;
  std::shared_ptr<const Records> records_;
  std::shared_ptr<const Sizes> sizes_;
};

}  // namespace kiln
