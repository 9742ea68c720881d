#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln::tools {

struct Completions {
  size_t typedBytes = 0;  ///< Before the cursor; a choice takes their place.
  std::vector<std::string> choices;
};

/// Reads input from the terminal, with history and Emacs's keys. It draws on standard error.
class LineEditor {
 public:
  struct Options {
    std::string prompt;
    std::string historyFile;  ///< Empty to keep history in memory only.
    /// Decides whether Enter ends the input or starts another line of it.
    bool (*isComplete)(std::string_view input) = nullptr;
    /// Keeps an input out of the history file.
    bool (*isPrivate)(std::string_view input) = nullptr;
    std::function<Completions(std::string_view beforeCursor, std::string_view afterCursor)>
        complete;
  };

  explicit LineEditor(Options options);
  ~LineEditor();

  /// The next input: empty after Ctrl-C, nothing after Ctrl-D.
  std::optional<std::string> read();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::tools
