#pragma once

#include "Tests/Differential/Case.h"
#include "Tests/Differential/Random.h"

namespace kiln::differential {

/// A case without a query: tables on the edges of the engine's choices, and structures to force.
/// The last table has at most 33 rows.
Case generateTables(Random random);

}  // namespace kiln::differential
