#pragma once

#include "QueryEngine/Execution/Engine.h"

namespace kiln {

/// Loads what the plan reads and optimises it. Returns the milliseconds that loading took.
double loadAndOptimize(QueryInput& input, ComputeDevice& device, const StopToken& stop);

}  // namespace kiln
