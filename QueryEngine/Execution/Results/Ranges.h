#pragma once

#include "QueryEngine/Execution/Run.h"

namespace kiln {

/// How much of a result, or of a table that is read in waves, to hold at a time.
uint64_t bytesAtATime(const ComputeDevice& device, unsigned times = 1);

/// Runs the steps that block, and the others for a first range of rows; `ResultSet::more` runs them
/// for the next. All ranges run now unless the request streams, or if one may make the query start
/// again.
/// @param inputs  Are all on the device.
/// @throws ShortageError
ResultSet runInRanges(const Executable& executable, BoundInputs inputs, const StopToken& stop,
                      const RunRequest& request);

}  // namespace kiln
