#include "Tools/Cli/LineEditor.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "Tools/Cli/Console.h"
#include "Tools/Cli/Printable.h"
#include "Tools/Results/Strings.h"
#include "kiln/Error.h"

namespace kiln::tools {
namespace {

constexpr int kHistorySize = 1000;

// libedit's own actions can be reached only through keys, so they are bound to unused ones.
constexpr const char* kAccept = "\x18\x01";
constexpr const char* kLineUp = "\x18\x02";
constexpr const char* kLineDown = "\x18\x05";
constexpr const char* kOlderEntry = "\x18\x06";
constexpr const char* kNewerEntry = "\x18\x07";

unsigned char press(EditLine* editor, const char* key) {
  el_push(editor, key);
  return CC_NORM;
}

std::string_view beforeCursor(EditLine* editor) {
  const LineInfo* line = el_line(editor);
  return {line->buffer, line->cursor};
}

std::string_view afterCursor(EditLine* editor) {
  const LineInfo* line = el_line(editor);
  return {line->cursor, line->lastchar};
}

bool hasNewline(std::string_view text) { return text.find('\n') != std::string_view::npos; }

unsigned char onUp(EditLine* editor, int) {
  return press(editor, hasNewline(beforeCursor(editor)) ? kLineUp : kOlderEntry);
}

unsigned char onDown(EditLine* editor, int) {
  return press(editor, hasNewline(afterCursor(editor)) ? kLineDown : kNewerEntry);
}

bool continuesCharacter(char byte) { return (byte & 0xc0) == 0x80; }

/// What all begin with, in any case, as the first spells it.
std::string commonStart(const std::vector<std::string>& choices) {
  std::string start = choices.front();
  for (const std::string& choice : choices) {
    const std::string a = lowerCase(start);
    const std::string b = lowerCase(choice);
    size_t size = std::ranges::mismatch(a, b).in1 - a.begin();
    while (size > 0 && continuesCharacter(start[size])) --size;
    start.resize(size);
  }
  return start;
}

/// In columns that fit the terminal.
std::string listed(std::vector<std::string> choices) {
  constexpr size_t kMostLines = 15;
  std::ranges::sort(choices, {}, lowerCase);
  const size_t width = std::max<size_t>(terminalWidth(STDERR_FILENO), 20);
  size_t cell = 0;
  for (const std::string& choice : choices)
    cell = std::max(cell, printable(choice, width - 2).width + 2);
  const size_t columns = width / cell;
  const size_t shown = std::min(choices.size(), columns * kMostLines);
  std::string text;
  for (size_t i = 0; i < shown; ++i) {
    const Printable choice = printable(choices[i], width - 2);
    text += (i % columns == 0 ? "\n" : "") + choice.text + std::string(cell - choice.width, ' ');
  }
  if (shown < choices.size()) text += formatted("\nand %zu more", choices.size() - shown);
  return text;
}

/// Whether more keys have come already, as they do in a paste.
bool isTypedAhead() {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  return poll(&input, 1, 0) > 0;
}

class Entries {
 public:
  explicit Entries(const std::string& file) {
    if (!history_) throw std::bad_alloc();
    change(H_SETSIZE, kHistorySize);
    change(H_SETUNIQUE, 1);
    change(H_LOAD, file.c_str());
  }

  template <typename... Arguments>
  void change(int operation, Arguments... arguments) {
    HistEvent event;
    history(history_.get(), &event, operation, arguments...);
  }

  History* get() const { return history_.get(); }

 private:
  std::unique_ptr<History, decltype(&history_end)> history_{history_init(), history_end};
};

EditLine* openEditor() {
  // A bundled ncurses looks for terminals only where it was built.
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  setenv("TERMINFO_DIRS", ":/etc/terminfo:/lib/terminfo:/usr/share/terminfo", 0);
  return el_init("kiln", stdin, stderr, stderr);
}

}  // namespace

struct LineEditor::State {
  Options options;
  bool isDiscarded = false;
  Entries entries{options.historyFile};
  std::unique_ptr<EditLine, decltype(&el_end)> editor{openEditor(), el_end};

  static State& of(EditLine* editor) {
    void* state = nullptr;
    el_get(editor, EL_CLIENTDATA, &state);
    return *static_cast<State*>(state);
  }

  static char* promptOf(EditLine* editor) { return of(editor).options.prompt.data(); }

  static unsigned char onEnter(EditLine* editor, int) {
    const LineInfo* line = el_line(editor);
    if (of(editor).options.isComplete({line->buffer, line->lastchar}))
      return press(editor, kAccept);
    return el_insertstr(editor, "\n") == 0 ? CC_REFRESH : CC_ERROR;
  }

  static unsigned char onCtrlC(EditLine* editor, int) {
    of(editor).isDiscarded = true;
    return press(editor, kAccept);
  }

  static unsigned char onTab(EditLine* editor, int) try {
    const std::string before(beforeCursor(editor));
    if (trimmed(before.substr(before.rfind('\n') + 1)).empty() || isTypedAhead())
      return el_insertstr(editor, "\t") == 0 ? CC_REFRESH : CC_ERROR;
    const std::string after(afterCursor(editor));
    const auto [typedBytes, choices] = of(editor).options.complete(before, after);
    if (choices.empty()) return CC_ERROR;
    const std::string typed = before.substr(before.size() - typedBytes);
    const std::string start = commonStart(choices);
    if (choices.size() > 1 && start.size() <= typed.size()) {
      // The list takes the place of the rest of the input, which is then drawn again below it.
      if (!after.empty()) std::fputs("\x1b[J", stderr);
      printNote(listed(choices));
      return CC_REDISPLAY;
    }
    el_deletestr(editor,
                 static_cast<int>(typed.size() - std::ranges::count_if(typed, continuesCharacter)));
    return el_insertstr(editor, start.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
  } catch (const std::exception&) {  // It must not pass through libedit.
    return CC_ERROR;
  }

  void bind(const char* key, const char* action) const {
    el_set(editor.get(), EL_BIND, key, action, nullptr);
  }

  void bindKeys() const {
    el_set(editor.get(), EL_ADDFN, "kiln-enter", "Run the input, or start a new line", onEnter);
    el_set(editor.get(), EL_ADDFN, "kiln-up", "Previous line, or older entry", onUp);
    el_set(editor.get(), EL_ADDFN, "kiln-down", "Next line, or newer entry", onDown);
    el_set(editor.get(), EL_ADDFN, "kiln-discard", "Discard the input", onCtrlC);
    el_set(editor.get(), EL_ADDFN, "kiln-complete", "Complete a name", onTab);
    // While editing, Ctrl-C is a key. As a signal it could slip in just before a read, and be lost.
    el_set(editor.get(), EL_SETTY, "-d", "-intr", nullptr);
    bind("^C", "kiln-discard");
    bind(kAccept, "ed-newline");
    bind(kLineUp, "ed-prev-line");
    bind(kLineDown, "ed-next-line");
    bind(kOlderEntry, "ed-prev-history");
    bind(kNewerEntry, "ed-next-history");
    for (const char* key : {"^J", "^M"}) bind(key, "kiln-enter");
    for (const char* key : {"\\e[A", "\\eOA"}) bind(key, "kiln-up");
    for (const char* key : {"\\e[B", "\\eOB"}) bind(key, "kiln-down");
    bind("\\e[3~", "ed-delete-next-char");
    bind("^I", "kiln-complete");
    bind("^R", "em-inc-search-prev");
    bind("^W", "ed-delete-prev-word");
  }
};

LineEditor::LineEditor(Options options) : state_(new State{std::move(options)}) {
  EditLine* editor = state_->editor.get();
  if (editor == nullptr) throw Error("Cannot set up the terminal");
  el_set(editor, EL_CLIENTDATA, state_.get());
  el_set(editor, EL_HIST, history, state_->entries.get());
  el_set(editor, EL_PROMPT, State::promptOf);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  state_->bindKeys();
}

LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read() {
  int count = 0;
  const char* line = el_gets(state_->editor.get(), &count);
  if (line == nullptr) {
    const bool wasInterrupted = count < 0 && errno == EINTR;
    std::fputs("\n", stderr);
    return wasInterrupted ? std::optional<std::string>("") : std::nullopt;
  }
  if (std::exchange(state_->isDiscarded, false)) return "";
  std::string input(trimmed(line));
  if (input.empty()) return input;
  state_->entries.change(H_ENTER, input.c_str());
  if (const Options& options = state_->options; !options.isPrivate(input)) {
    Entries stored(options.historyFile);  // With what other prompts have added.
    stored.change(H_ENTER, input.c_str());
    stored.change(H_SAVE, options.historyFile.c_str());
  }
  return input;
}

}  // namespace kiln::tools
