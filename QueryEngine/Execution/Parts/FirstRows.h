#pragma once

#include "QueryEngine/Execution/PreparedQuery.h"

namespace kiln {

/// Points each scan that a Limit ends early at a table of its first rows, where that spares loading
/// the others. Beneath a filter it tries ever more of them, until enough pass.
/// @param input  Its plan is pruned.
void scanFirstRowsOnly(QueryInput& input, ComputeDevice& device, const StopToken& stop);

}  // namespace kiln
