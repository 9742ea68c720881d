#pragma once

#include "QueryEngine/Codegen/Structures/Grouping.h"
#include "QueryEngine/Codegen/Structures/TeamTable.h"

// Which structures suit a grouping.

namespace kiln {

/// Whether clearing and scanning a slot for each possible key costs less than hashing.
bool suitsArray(const KeyLayout& keys, double groups, double rows);

/// @param bytes  Of all groups, for one worker.
bool suitsPrivateArrays(PipelineBuilder& kernel, const GroupedRow& input, uint64_t bytes);

unsigned chooseReplicas(const ProgramBuilder& builder, const GroupedRow& input, double slots);

/// Nothing unless a team's table would serve better than the replicas that `shape` has.
std::optional<TeamTable::Size> chooseTeamTable(PipelineBuilder& kernel, const GroupedRow& input,
                                               const GroupTable::Shape& shape);

/// Whether `GroupPartitions` would serve better than one hash table.
bool suitsPartitions(ProgramBuilder& builder, const GroupedRow& input);

}  // namespace kiln
