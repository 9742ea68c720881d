#pragma once

#include "QueryEngine/Execution/Executable.h"
#include "QueryEngine/Execution/Memory/Shortage.h"

namespace kiln {

/// Runs an optimised plan whose state does not fit the device. The operator that holds most is
/// computed a part at a time, with those that its rows stream through; their rows go to a table on
/// the host, and the rest of the plan runs over that in the same way.
/// @param shortage  How a whole run failed; null to try one first.
/// @param log  Gets a line for each operator that ran in parts.
/// @throws ShortageError  Some part is too large, and cannot be divided.
ResultSet runInParts(const QueryInput& query, const ShortageError* shortage,
                     const Toolchain& toolchain, const StopToken& stop, const RunRequest& request,
                     std::string& log);

}  // namespace kiln
