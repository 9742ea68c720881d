#pragma once

#include "QueryEngine/Execution/Memory/Residency.h"
#include "QueryEngine/Execution/PreparedQuery.h"
#include "kiln/Error.h"

namespace kiln {

/// The query must be compiled again with `QueryInput::wideSums`.
struct SumInDoubtError : UnsupportedError {
  SumInDoubtError() : UnsupportedError("The last bit of a float sum is in doubt") {}
};

/// What one step did in one run.
struct StepProfile {
  uint64_t rowsIn = 0;
  uint64_t rowsOut = 0;
  uint64_t streamedBytes = 0;  ///< From the host, over all attempts.
  unsigned groups = 0;
  unsigned attempts = 0;
  double setUpMs = 0;   ///< Allocating and clearing its sinks.
  double kernelMs = 0;  ///< Over all attempts.
};

/// Queues the steps in order, and waits only where the host needs a size.
/// @param profile  If given, gets an entry for each step; timing them slows the run a little.
/// @throws ShortageError
ResultSet runProgram(const Executable& executable, const BoundInputs& inputs, const StopToken& stop,
                     const RunRequest& request, std::vector<StepProfile>* profile);

}  // namespace kiln
