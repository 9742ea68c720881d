#pragma once

#include <functional>
#include <span>
#include <string>

#include "Tools/Cli/SqlInput.h"
#include "Tools/Cli/StatementRunner.h"

namespace kiln::tools {

/// Runs scripts of statements and dot commands. An error's message begins with its file and line.
class Shell {
 public:
  Shell(Session& session, StatementRunner& runner) : session_(session), runner_(runner) {}

  /// Stops at the first item that fails.
  /// @param script  Its name; empty to leave errors as they are.
  /// @return False after `.quit`.
  bool run(const std::string& script, std::span<const ScriptItem> items);

  /// Prints how Kiln runs a query.
  void explain(const std::string& script, const ScriptItem& query, const ExplainOptions& options);

  /// Writes the result that the runner has kept for its output file, if any.
  void writeOutputFile();

  /// With their dots.
  static std::vector<std::string> commandNames();

 private:
  struct Place {
    std::string script;
    size_t line = 1;
  };
  struct Command;
  static std::span<const Command> commands();

  /// Calls `work`, and puts `place_`, as it is by then, in front of what that throws.
  void placingErrors(const std::function<void()>& work);
  void runItems(const std::string& script, std::span<const ScriptItem> items);
  void prepareAhead(std::span<const ScriptItem> items);
  void runStatement(const std::string& statement);
  void runCommand(std::string_view line);
  void explainQuery(const std::string& query, ExplainOptions options);
  /// Calls `work`, which prints one result.
  void usingOnce(const std::function<void()>& work);

  void showHelp();
  void showSchema(const std::string& table);
  void read(const std::string& path);
  void redirect(const std::string& path, bool once);

  Session& session_;
  StatementRunner& runner_;
  Place place_;
  Place keptPlace_;  ///< Of the statement whose rows are yet to be computed for the output file.
  std::vector<std::string> reading_;  ///< The files of the `.read`s that are under way.
  bool redirectsOnce_ = false;
  bool hasQuit_ = false;
};

}  // namespace kiln::tools
