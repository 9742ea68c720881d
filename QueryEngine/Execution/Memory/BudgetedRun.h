#pragma once

#include "QueryEngine/Execution/Run.h"

namespace kiln {

/// Waits for its turn, and runs with as many columns on the device as leave room for the working
/// memory. When that proves too little it tries again, alone and with fewer.
/// @throws ShortageError  It does not fit with none.
ResultSet runWithinBudget(const Executable& executable, const StopToken& stop,
                          const RunRequest& request, std::vector<StepProfile>* profile);

}  // namespace kiln
