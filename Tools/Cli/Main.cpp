#include <algorithm>
#include <array>
#include <csignal>
#include <string>
#include <vector>

#include "Tools/Cli/Commands.h"
#include "Tools/Cli/Console.h"
#include "Tools/Cli/CtrlC.h"
#include "Tools/Cli/Options.h"
#include "Tools/Results/Strings.h"
#include "kiln/Error.h"

namespace kiln::tools {
namespace {

struct Command {
  const char* name;  ///< One word or several.
  const char* summary;
  ExitStatus (*run)(Arguments);
  bool judges = false;  ///< Whether status 0 is a verdict, which a run cut short cannot give.
};

constexpr std::array kCommands{
    Command{"sql", "Run SQL statements, or start a prompt", runSql},
    Command{"explain", "Show a query's plan, LLVM IR or PTX", runExplain},
    Command{"functions", "List the functions that run natively, with their types", runFunctions},
    Command{"devices", "List the devices that can run queries", runDevices},
    Command{"selftest", "Try each capability of each device", runSelfTest, true},
    Command{"cache", "Show or clear the disk cache of compiled kernels", runCache},
    Command{"bench sql", "Time a folder of queries, and check them against DuckDB", runBenchSql,
            true},
    Command{"bench kernel", "Time a query's pipelines, a CUDA kernel or the device", runBenchKernel,
            true},
    Command{"bench compare", "Say which differences of two reports exceed the noise",
            runBenchCompare, true},
};

std::string overview() {
  std::string text = "Usage: kiln COMMAND [OPTION...]\n\nCommands:\n";
  for (const Command& command : kCommands) {
    text += formatted("  %-15s %s\n", command.name, command.summary);
  }
  return text +
         "\n`kiln COMMAND --help` lists a command's options; `kiln --version` names the release.\n";
}

ExitStatus run(const Command& command, Arguments arguments) {
  try {
    return command.run(arguments);
  } catch (const UsageError& error) {
    printError(error);
    printNote(formatted("See `kiln %s --help`.", command.name));
    return kWrongUsage;
  } catch (const ReaderLeft&) {
    return command.judges ? kFailed : kDone;
  }
}

ExitStatus dispatch(Arguments arguments) {
  for (const Command& command : kCommands) {
    const std::vector<std::string> words = split(command.name, ' ');
    if (words.size() <= arguments.size() &&
        std::ranges::equal(words, arguments.first(words.size()))) {
      return run(command, arguments.subspan(words.size()));
    }
  }
  const std::string first = arguments.empty() ? "" : arguments.front();
  if (first == "--version") {
    print("kiln " KILN_VERSION "\n");
    return kDone;
  }
  if (first == "help" || first == "-h" || (!first.empty() && arguments.back() == "--help")) {
    print(overview());
    return kDone;
  }
  if (!first.empty()) printError(UsageError("Unknown or incomplete command '" + first + "'"));
  printNote(trimmed(overview()));
  return kWrongUsage;
}

int runReportingErrors(Arguments arguments) {
  try {
    return dispatch(arguments);
  } catch (const ReaderLeft&) {
    return kDone;
  } catch (const TimeoutError& error) {
    printError(error);
    return kTimedOut;
  } catch (const InterruptedError& error) {
    printError(error);
    return signalStatus();
  } catch (const std::exception& error) {
    printError(error);
    return kFailed;
  }
}

}  // namespace
}  // namespace kiln::tools

int main(int argc, char** argv) {
  // A closed pipe and a file size limit are then errors of the write, not the end of the process.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  kiln::tools::watchSignals();
  kiln::tools::useUtf8();
  return kiln::tools::runReportingErrors(std::vector<std::string>(argv + 1, argv + argc));
}
