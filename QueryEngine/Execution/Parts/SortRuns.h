#pragma once

#include "QueryEngine/Execution/Parts/Division.h"

// A sort in runs that do not overlap, and so need no merge: each holds one range of the keys.

namespace kiln {

/// Has the node's input compute those of its keys that are not plain columns.
void computeSortKeys(Plan& plan, Node& sort);

/// Of a Sort of a Scan by plain columns; nothing if it has too few rows to gain by it.
/// @param collect  Runs a small query, over a sample of the keys.
std::optional<Division> divideIntoRuns(const QueryInput& query, const PlanPlace& place,
                                       uint64_t memoryLimitBytes,
                                       FunctionRef<TablePtr(QueryInput)> collect);

}  // namespace kiln
