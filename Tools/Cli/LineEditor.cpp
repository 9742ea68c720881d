#include "Tools/Cli/LineEditor.h"

#include <histedit.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <utility>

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

EditLine* openEditor() {
  // A bundled ncurses looks for terminals only where it was built.
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  setenv("TERMINFO_DIRS", ":/etc/terminfo:/lib/terminfo:/usr/share/terminfo", 0);
  return el_init("kiln", stdin, stderr, stderr);
}

}  // namespace

struct LineEditor::State {
  std::string prompt;
  std::string historyFile;
  bool (*isComplete)(std::string_view);
  bool isDiscarded = false;
  std::unique_ptr<History, decltype(&history_end)> entries{history_init(), history_end};
  std::unique_ptr<EditLine, decltype(&el_end)> editor{openEditor(), el_end};

  static State& of(EditLine* editor) {
    void* state = nullptr;
    el_get(editor, EL_CLIENTDATA, &state);
    return *static_cast<State*>(state);
  }

  static char* promptOf(EditLine* editor) { return of(editor).prompt.data(); }

  static unsigned char onEnter(EditLine* editor, int) {
    const LineInfo* line = el_line(editor);
    if (of(editor).isComplete({line->buffer, line->lastchar})) return press(editor, kAccept);
    return el_insertstr(editor, "\n") == 0 ? CC_REFRESH : CC_ERROR;
  }

  static unsigned char onCtrlC(EditLine* editor, int) {
    of(editor).isDiscarded = true;
    return press(editor, kAccept);
  }

  template <typename... Arguments>
  void changeHistory(int operation, Arguments... arguments) {
    HistEvent event;
    history(entries.get(), &event, operation, arguments...);
  }

  void bind(const char* key, const char* action) const {
    el_set(editor.get(), EL_BIND, key, action, nullptr);
  }

  void bindKeys() const {
    el_set(editor.get(), EL_ADDFN, "kiln-enter", "Run the input, or start a new line", onEnter);
    el_set(editor.get(), EL_ADDFN, "kiln-up", "Previous line, or older entry", onUp);
    el_set(editor.get(), EL_ADDFN, "kiln-down", "Next line, or newer entry", onDown);
    el_set(editor.get(), EL_ADDFN, "kiln-discard", "Discard the input", onCtrlC);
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
    bind("^I", "ed-insert");
    bind("^R", "em-inc-search-prev");
    bind("^W", "ed-delete-prev-word");
  }
};

LineEditor::LineEditor(std::string prompt, std::string historyFile,
                       bool (*isComplete)(std::string_view))
    : state_(new State{std::move(prompt), std::move(historyFile), isComplete}) {
  EditLine* editor = state_->editor.get();
  if (editor == nullptr || !state_->entries) throw Error("Cannot set up the terminal");
  state_->changeHistory(H_SETSIZE, kHistorySize);
  state_->changeHistory(H_SETUNIQUE, 1);
  state_->changeHistory(H_LOAD, state_->historyFile.c_str());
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
  if (!input.empty()) {
    state_->changeHistory(H_ENTER, input.c_str());
    state_->changeHistory(H_SAVE, state_->historyFile.c_str());
  }
  return input;
}

}  // namespace kiln::tools
