#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "Tools/Cli/Options.h"

namespace kiln::tools {

/// Every statement of a whole script; the last needs no semicolon.
std::vector<std::string> statementsOf(std::string_view script);

/// Where a command's SQL comes from: its argument, a file, or standard input.
class SqlInput {
 public:
  void addTo(Options& options);

  /// Call after parsing the options.
  /// @throws UsageError, InputError
  void open();

  /// Whether a person is to type the SQL.
  bool isTerminal() const;

  /// None if they come from standard input.
  std::vector<std::string> knownStatements() const;

  /// From standard input, each statement is handed over as soon as its line is complete.
  void forEachStatement(const std::function<void(const std::string&)>& visit) const;

 private:
  std::vector<std::string> script_;  // One at most.
  std::string file_;
};

}  // namespace kiln::tools
