#include "Tools/Cli/Prompt.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "Tools/Cli/Completion.h"
#include "Tools/Cli/Console.h"
#include "Tools/Cli/CtrlC.h"
#include "Tools/Cli/Shell.h"
#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

bool isComplete(std::string_view input) {
  return isDotCommand(input) || splitScript(input).rest.empty();
}

/// Empty if history is not to be kept.
std::string historyFile() {
  if (const char* chosen = std::getenv("KILN_HISTORY")) return chosen;
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : std::string(home) + "/.kiln_history";
}

/// Errs on the safe side: all that a mistake costs is a line of history.
bool mayHoldCredential(std::string_view input) {
  static constexpr std::array kWords{
      "secret",         "password",      "token",       "access_key", "key_id",
      "encryption_key", "authorization", "parquet_key", "credential", "connection_string"};
  const std::string text = lowerCase(input);
  if (text.find_first_of("'\"$=") != std::string::npos &&
      std::ranges::any_of(kWords, [&](const char* word) { return text.find(word) != text.npos; })) {
    return true;
  }
  // A URL with a user, or with a query such as a signature.
  for (size_t url = text.find("://"); url != std::string::npos; url = text.find("://", url + 1)) {
    if (text.find_first_of("@?", url) < text.find('\'', url)) return true;
  }
  return false;
}

/// Returns whether to go on.
bool runInput(Shell& shell, const std::string& input) {
  try {
    for (const ScriptItem& item : itemsOf(input)) {
      const bool goesOn = shell.run("", {&item, 1});
      shell.writeOutputFile();
      if (!goesOn) return false;
    }
  } catch (const std::exception& error) {
    if (acknowledgeCtrlC()) printNote("");  // Past the ^C that the terminal echoed.
    printError(error);
  }
  return true;
}

}  // namespace

void runPrompt(Session& session, StatementRunner& runner) {
  printNote("Kiln on " + session.deviceName() + ". End statements with a semicolon, or try .help");
  runner.printing.shorten = true;
  runner.reportsChanges = true;
  Shell shell(session, runner);
  LineEditor editor({.prompt = "kiln> ",
                     .historyFile = historyFile(),
                     .isComplete = isComplete,
                     .isPrivate = mayHoldCredential,
                     .complete = std::bind_front(complete, std::ref(session))});
  while (!mustEnd() && !runner.hasReaderLeft()) {
    const auto input = editor.read();
    if (!input) break;
    acknowledgeCtrlC();
    if (!runInput(shell, *input)) break;
    acknowledgeCtrlC();
  }
  acknowledgeCtrlC();
  throwIfSignalled();
}

}  // namespace kiln::tools
