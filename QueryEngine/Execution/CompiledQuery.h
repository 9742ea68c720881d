#pragma once

#include "QueryEngine/Execution/Executable.h"
#include "Shared/Stopwatch.h"

namespace kiln {

/// Compiles an optimised plan. A run is whole if it fits the device, else in parts, and else on the
/// CPU.
/// @param sinceStart  Has run since loading began, which took `readMs`.
std::shared_ptr<const PreparedQuery> compileQuery(QueryInput query,
                                                  std::shared_ptr<Toolchain> toolchain,
                                                  const Stopwatch& sinceStart, double readMs,
                                                  const StopToken& stop);

}  // namespace kiln
