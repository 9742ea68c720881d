#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "Tools/Cli/Options.h"

namespace kiln::tools {

/// A statement or a dot command.
struct ScriptItem {
  std::string text;
  size_t line = 1;
  bool isCommand = false;
};

/// Whether the line is one, provided that no statement is unfinished before it.
bool isDotCommand(std::string_view line);

/// All of a whole script; its last statement needs no semicolon.
/// @throws InputError  It is in UTF-16.
std::vector<ScriptItem> itemsOf(std::string_view script);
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

  /// For errors. Empty for an argument of one line, in which they are easy to find.
  std::string name() const;

  /// Hands over the whole script, or from standard input each item as soon as its line is
  /// complete, for as long as `visit` returns true.
  void read(const std::function<bool(const std::vector<ScriptItem>&)>& visit) const;

 private:
  std::vector<std::string> script_;  // One at most.
  std::string file_;
};

}  // namespace kiln::tools
