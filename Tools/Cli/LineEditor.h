#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::tools {

/// Reads input from the terminal, with history and Emacs's keys. It draws on standard error.
class LineEditor {
 public:
  /// @param historyFile  Empty to keep history in memory only.
  /// @param isComplete  Decides whether Enter ends the input or starts another line of it.
  LineEditor(std::string prompt, std::string historyFile, bool (*isComplete)(std::string_view));
  ~LineEditor();

  /// The next input: empty after Ctrl-C, nothing after Ctrl-D.
  std::optional<std::string> read();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::tools
