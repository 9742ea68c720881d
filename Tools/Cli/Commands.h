#pragma once

#include <span>
#include <string>

namespace kiln::tools {

/// See also `signalStatus`.
enum ExitStatus { kDone = 0, kFailed = 1, kWrongUsage = 2, kTimedOut = 124 };

/// What follows the command's name.
using Arguments = std::span<const std::string>;

// To add a command, declare it here and list it in Main.cpp, which reports what it throws.
ExitStatus runSql(Arguments arguments);
ExitStatus runExplain(Arguments arguments);
ExitStatus runFunctions(Arguments arguments);
ExitStatus runDevices(Arguments arguments);
ExitStatus runSelfTest(Arguments arguments);
ExitStatus runCache(Arguments arguments);
ExitStatus runBenchSql(Arguments arguments);
ExitStatus runBenchKernel(Arguments arguments);
ExitStatus runBenchCompare(Arguments arguments);

}  // namespace kiln::tools
