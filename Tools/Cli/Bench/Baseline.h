#pragma once

#include <vector>

#include "Tools/Cli/Bench/Workload.h"
#include "Tools/Cli/SessionSetup.h"

namespace kiln::tools {

/// Copies what `queries` read, of the files and the database of `setup`, into compressed tables in
/// the memory of `duckDb`, a session with no tables of its own.
void loadBaseline(Session& duckDb, const SessionSetup& setup,
                  const std::vector<BenchQuery>& queries);

}  // namespace kiln::tools
