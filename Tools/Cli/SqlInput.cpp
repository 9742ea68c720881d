#include "Tools/Cli/SqlInput.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "Tools/Cli/CtrlC.h"
#include "Tools/Results/Strings.h"
#include "kiln/Session.h"

namespace kiln::tools {
namespace {

/// Appends a line of standard input. Returns false at its end.
bool appendLine(std::string& text) {
  throwIfSignalled();
  for (int c = std::getchar(); c != EOF; c = std::getchar()) {
    text += static_cast<char>(c);
    if (c == '\n') return true;
  }
  throwIfSignalled();
  if (std::ferror(stdin) != 0) {
    throw InputError("Cannot read standard input: " + std::generic_category().message(errno));
  }
  return false;
}

}  // namespace

std::vector<std::string> statementsOf(std::string_view script) {
  constexpr std::string_view byteOrderMark = "\xef\xbb\xbf";
  if (script.starts_with(byteOrderMark)) script.remove_prefix(byteOrderMark.size());
  if (script.starts_with("\xff\xfe") || script.starts_with("\xfe\xff")) {
    throw InputError("The SQL is in UTF-16: save it as UTF-8");
  }
  Script parts = splitScript(script);
  if (!parts.rest.empty()) parts.statements.push_back(std::move(parts.rest));
  return std::move(parts.statements);
}

void SqlInput::addTo(Options& options) {
  options.positional(script_, 1);
  options.text("file,f", "FILE", file_, "Read the SQL from a file");
}

void SqlInput::open() {
  if (file_.empty()) return;
  if (!script_.empty()) throw UsageError("Give either SQL or --file, not both");
  if (file_ != "-") script_.push_back(readFile(file_));
}

bool SqlInput::isTerminal() const { return script_.empty() && isatty(STDIN_FILENO) != 0; }

std::vector<std::string> SqlInput::knownStatements() const {
  return statementsOf(script_.empty() ? "" : script_.front());
}

void SqlInput::forEachStatement(const std::function<void(const std::string&)>& visit) const {
  const auto visitAll = [&](std::string_view script) {
    for (const std::string& statement : statementsOf(script)) {
      throwIfSignalled();
      visit(statement);
    }
  };
  if (!script_.empty()) return visitAll(script_.front());

  std::string pending;
  while (appendLine(pending)) {
    if (!trimmed(pending).ends_with(';') || !splitScript(pending).rest.empty()) continue;
    visitAll(pending);
    pending.clear();
  }
  visitAll(pending);
}

}  // namespace kiln::tools
