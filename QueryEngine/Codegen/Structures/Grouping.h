#pragma once

#include "QueryEngine/Codegen/Structures/GroupTable.h"

namespace kiln {

/// One row on its way into a grouping.
struct GroupedRow {
  const Row& row;
  Key key;
  bool sortedKey = false;  ///< Equal keys are neighbours in the source.
  KeptColumns payload;     ///< Columns of `row` that the key determines.
  std::vector<Accumulator> accumulators;
  std::vector<Value> contributions;  ///< One for each accumulator.
  double estimatedRows = 0;
  double estimatedGroups = 0;
  std::vector<Lazy> keySources;        ///< What each part of `key` was read from. Optional.
  uint64_t maxGroupRows = UINT64_MAX;  ///< Proved.
};

/// To call after the pipeline that took the rows: adds any further ones, and gives the groups.
using PendingGroups = std::function<GroupTablePtr()>;

/// Emits the aggregation of a row by the method that suits the shape of its groups: private
/// accumulators for very few, a table for each team or replicated tables for few, an array for
/// dense keys, runs for sorted ones, and otherwise a hash table or partitions.
PendingGroups aggregateRow(PipelineBuilder& kernel, GroupedRow input);

/// The same into a further table of a kernel, which leaves the workers' own memory to the first.
/// @param asArray  Take an array, however few of its slots are expected to be used.
GroupTablePtr aggregateAside(PipelineBuilder& kernel, const GroupedRow& input, bool asArray);

/// After the pipeline that filled `table`: a table with the same groups, once each.
GroupTablePtr mergeReplicas(ProgramBuilder& builder, const GroupTablePtr& table);

/// Emits a test that is true for exactly one of the rows that have this key.
/// @param upcoming  See `keyAhead`.
Bool isFirstWithKey(PipelineBuilder& kernel, const Flow& flow, const Key& key, double estimatedKeys,
                    const std::optional<Key>& upcoming);

}  // namespace kiln
