#include "Tools/Cli/Prompt.h"

#include <cstdlib>

#include "Tools/Cli/Console.h"
#include "Tools/Cli/CtrlC.h"
#include "Tools/Cli/LineEditor.h"
#include "Tools/Cli/SqlInput.h"
#include "Tools/Results/Strings.h"
#include "Tools/Results/TextResult.h"

namespace kiln::tools {
namespace {

constexpr std::string_view kHelp =
    R"(A statement runs once it ends in a semicolon; until then Enter starts a new line.
The arrow keys move through its lines and through history; Ctrl-R searches history.
Ctrl-C stops a statement or discards the input.

.tables                 List the tables and views
.schema TABLE           List a table's columns
.explain QUERY          Show how Kiln runs a query
.analyze QUERY          Run it, and show rows and times
.format box|csv|json    Choose how results print; only box shortens them
.timer on|off           Report each statement's time
.help                   Show this help
.quit                   Leave; so does Ctrl-D)";

bool isDotCommand(std::string_view input) { return trimmed(input).starts_with('.'); }

bool isComplete(std::string_view input) {
  return isDotCommand(input) || splitScript(input).rest.empty();
}

/// Empty if history is not to be kept.
std::string historyFile() {
  if (const char* chosen = std::getenv("KILN_HISTORY")) return chosen;
  const char* home = std::getenv("HOME");
  return home == nullptr ? "" : std::string(home) + "/.kiln_history";
}

void listTables(Session& session) {
  std::string names;
  for (const Row& row : askDuckDb(session, "SHOW TABLES").rows())
    names += row[0].value_or("") + '\n';
  print(names);
}

void describeTable(Session& session, const std::string& table, PrintOptions printing) {
  const std::string query = "SELECT column_name, column_type FROM (DESCRIBE " + table + ")";
  printing.shorten = false;
  printResult(session, session.execute(query, {.executor = Executor::DuckDb}), printing);
}

/// Returns whether to go on.
bool runDotCommand(Session& session, StatementRunner& runner, std::string_view line) {
  if (line.ends_with(';')) line.remove_suffix(1);
  const std::string name(line.substr(0, line.find_first_of(" \t\n")));
  const std::string argument(trimmed(line.substr(name.size())));
  if (name == ".quit" || name == ".exit") return false;

  if (name == ".help") {
    printNote(kHelp);
  } else if (name == ".tables") {
    listTables(session);
  } else if (name == ".schema" && !argument.empty()) {
    describeTable(session, argument, runner.printing);
  } else if ((name == ".explain" || name == ".analyze") && !argument.empty()) {
    const ExplainOptions options{.analyze = name == ".analyze",
                                 .timeoutSeconds = runner.query.timeoutSeconds};
    print(std::string(trimmed(session.explain(argument, options))) + '\n');
  } else if (name == ".format" && (argument == "box" || argument == "csv" || argument == "json")) {
    runner.printing.format = argument;
  } else if (name == ".timer" && (argument == "on" || argument == "off")) {
    runner.timer = argument == "on";
  } else {
    throw InputError("Unknown command or argument: " + std::string(line) + ". Try .help");
  }
  return true;
}

/// Returns whether to go on.
bool runInput(Session& session, StatementRunner& runner, const std::string& input) {
  try {
    if (isDotCommand(input)) return runDotCommand(session, runner, trimmed(input));
    for (const std::string& statement : statementsOf(input)) {
      throwIfSignalled();
      runner.run(session, statement);
      runner.writeOutputFile(session);
    }
  } catch (const ReaderLeft&) {
    throw;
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
  LineEditor editor("kiln> ", historyFile(), isComplete);
  while (!mustEnd() && !runner.hasReaderLeft()) {
    const auto input = editor.read();
    if (!input) break;
    acknowledgeCtrlC();
    if (!runInput(session, runner, *input)) break;
    acknowledgeCtrlC();
  }
  acknowledgeCtrlC();
  throwIfSignalled();
}

}  // namespace kiln::tools
