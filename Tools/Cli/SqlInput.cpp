#include "Tools/Cli/SqlInput.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "Tools/Cli/CtrlC.h"
#include "Tools/Results/Strings.h"
#include "kiln/Session.h"

namespace kiln::tools {
namespace {

/// With its line feed; empty at the end of standard input.
std::string readLine() {
  throwIfSignalled();
  std::string line;
  for (int c = std::getchar(); c != EOF; c = std::getchar()) {
    line += static_cast<char>(c);
    if (c == '\n') return line;
  }
  throwIfSignalled();
  if (std::ferror(stdin) != 0) {
    throw InputError("Cannot read standard input: " + std::generic_category().message(errno));
  }
  return line;
}

/// Turns the lines of a script into its items.
class Splitter {
 public:
  void add(std::string_view line) {
    if (++lines_ == 1) line = withoutByteOrderMark(line);
    if (isDotCommand(line)) takeStatements();
    if (pending_.empty() && isDotCommand(line)) {
      items_.push_back({std::string(trimmed(line)), lines_, true});
      return;
    }
    if (pending_.empty()) firstLine_ = lines_;
    pending_ += line;
  }

  /// Those that are complete, or with `isEnd` all.
  std::vector<ScriptItem> take(bool isEnd) {
    takeStatements();
    if (isEnd && !pending_.empty()) items_.push_back({std::exchange(pending_, {}), firstLine_});
    return std::exchange(items_, {});
  }

 private:
  static std::string_view withoutByteOrderMark(std::string_view line) {
    if (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff"))
      throw InputError("The SQL is in UTF-16: save it as UTF-8");
    return line.substr(line.starts_with("\xef\xbb\xbf") ? 3 : 0);
  }

  void takeStatements() {
    Script script = splitScript(pending_);
    for (size_t i = 0; i < script.statements.size(); ++i)
      items_.push_back({std::move(script.statements[i]), firstLine_ + script.lines[i] - 1});
    pending_ = std::move(script.rest);
    if (!pending_.empty()) firstLine_ += script.lines.back() - 1;
  }

  std::vector<ScriptItem> items_;
  std::string pending_;
  size_t firstLine_ = 1;  ///< Of `pending_`.
  size_t lines_ = 0;
};

}  // namespace

bool isDotCommand(std::string_view line) {
  line = trimmed(line);
  return line.size() > 1 && line[0] == '.' &&
         std::isalpha(static_cast<unsigned char>(line[1])) != 0;
}

std::vector<ScriptItem> itemsOf(std::string_view script) {
  Splitter splitter;
  while (!script.empty()) {
    const size_t end = std::min(script.find('\n'), script.size() - 1) + 1;
    splitter.add(script.substr(0, end));
    script.remove_prefix(end);
  }
  return splitter.take(true);
}

std::vector<std::string> statementsOf(std::string_view script) {
  std::vector<std::string> statements;
  for (ScriptItem& item : itemsOf(script)) statements.push_back(std::move(item.text));
  return statements;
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

std::string SqlInput::name() const {
  if (script_.empty()) return "<stdin>";
  if (!file_.empty()) return file_;
  return script_.front().find('\n') == std::string::npos ? "" : "<argument>";
}

void SqlInput::read(const std::function<bool(const std::vector<ScriptItem>&)>& visit) const {
  if (!script_.empty()) {
    visit(itemsOf(script_.front()));
    return;
  }
  Splitter splitter;
  for (std::string line = readLine(); !line.empty(); line = readLine()) {
    splitter.add(line);
    if ((trimmed(line).ends_with(';') || isDotCommand(line)) && !visit(splitter.take(false)))
      return;
  }
  visit(splitter.take(true));
}

}  // namespace kiln::tools
