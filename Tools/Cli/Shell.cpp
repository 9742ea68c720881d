#include "Tools/Cli/Shell.h"

#include <boost/scope/scope_exit.hpp>
#include <utility>

#include "Tools/Cli/Console.h"
#include "Tools/Cli/CtrlC.h"
#include "Tools/Cli/Progress.h"
#include "Tools/Results/Strings.h"

namespace kiln::tools {

bool Shell::run(const std::string& script, std::span<const ScriptItem> items) {
  placingErrors([&] { runItems(script, items); });
  return !hasQuit_;
}

void Shell::explain(const std::string& script, const ScriptItem& query,
                    const ExplainOptions& options) {
  place_ = {script, query.line};
  placingErrors([&] { explainQuery(query.text, options); });
}

void Shell::writeOutputFile() {
  place_ = keptPlace_;
  placingErrors([&] { runner_.writeOutputFile(session_); });
}

void Shell::placingErrors(const std::function<void()>& work) {
  const auto placed = [this](const Error& error) {
    session_.prepareAhead({});
    if (place_.script.empty()) return std::string(error.what());
    const auto [line, message] = placeInScript(trimmed(error.what()), place_.line);
    return formatted("%s:%zu: ", place_.script.c_str(), line) + message;
  };
  try {
    work();
  } catch (const TimeoutError& error) {  // These two have exit statuses of their own.
    throw TimeoutError(placed(error));
  } catch (const InterruptedError& error) {
    throw InterruptedError(placed(error));
  } catch (const Error& error) {
    throw Error(placed(error));
  }
}

void Shell::runItems(const std::string& script, std::span<const ScriptItem> items) {
  for (size_t i = 0; i < items.size() && !hasQuit_; ++i) {
    const ScriptItem& item = items[i];
    if (!item.isCommand) {
      place_ = keptPlace_;
      runner_.computeKept(session_);  // A script stops at the first statement that fails.
    }
    place_ = {script, item.line};
    throwIfSignalled();
    if (item.isCommand) {
      runCommand(item.text);
      continue;
    }
    if (i == 0 || items[i - 1].isCommand) prepareAhead(items.subspan(i));
    runStatement(item.text);
  }
}

void Shell::prepareAhead(std::span<const ScriptItem> items) {
  if (runner_.timer) return;  // A timed statement has the machine to itself.
  std::vector<std::string> statements;
  for (size_t i = 0; i < items.size() && !items[i].isCommand; ++i)
    statements.push_back(items[i].text);
  session_.prepareAhead(std::move(statements));
}

void Shell::runStatement(const std::string& statement) {
  usingOnce([&] {
    if (runner_.run(session_, statement)) keptPlace_ = place_;
  });
}

void Shell::explainQuery(const std::string& query, ExplainOptions options) {
  options.timeoutSeconds = runner_.query.timeoutSeconds;
  options.parameters = runner_.parameters.valuesFor(query);
  usingOnce([&] {
    const ShowingProgress progress(session_);
    const std::string text = session_.explain(query, options);
    print(text.ends_with('\n') ? text : text + '\n');
  });
}

void Shell::usingOnce(const std::function<void()>& work) {
  const boost::scope::scope_exit restore([] { redirectOutput(""); },
                                         std::exchange(redirectsOnce_, false));
  work();
}

}  // namespace kiln::tools
