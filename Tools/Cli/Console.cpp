#include "Tools/Cli/Console.h"

#include <fcntl.h>
#include <langinfo.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <system_error>
#include <utility>

#include "Tools/Cli/CtrlC.h"
#include "Tools/Cli/Printable.h"
#include "Tools/Results/Strings.h"
#include "kiln/Error.h"

namespace kiln::tools {
namespace {

void writeToStandardError(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stderr);
}

/// Spells out the control characters, but for line feeds and tabs, that a terminal would obey.
std::string harmless(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    const auto next = static_cast<unsigned char>(i + 1 < text.size() ? text[i + 1] : 0);
    if (byte == 0xc2 && next >= 0x80 && next < 0xa0) {
      result += formatted("\\x%02x", next);
      ++i;
    } else if ((byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f) {
      result += formatted("\\x%02x", byte);
    } else {
      result += text[i];
    }
  }
  return result;
}

class StatusLine {
 public:
  void allow(bool isAllowed) {
    const std::scoped_lock lock(mutex_);
    isAllowed_ = isAllowed;
    erase();
  }

  void show(std::string_view text) {
    const std::scoped_lock lock(mutex_);
    const size_t width = terminalWidth(STDERR_FILENO);
    const pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (!isAllowed_ || text.empty() || width < 4) return erase();
    if (foreground != -1 && foreground != getpgrp()) return;
    // Room is left for the ^C that the terminal echoes.
    writeToStandardError("\r" + printable(text, width - 3).text + "\x1b[K");
    isVisible_ = true;
  }

  void writeAbove(std::string_view text) {
    const std::scoped_lock lock(mutex_);
    erase();
    writeToStandardError(text);
  }

 private:
  void erase() {
    if (std::exchange(isVisible_, false)) writeToStandardError("\r\x1b[K");
  }

  std::mutex mutex_;
  bool isAllowed_ = false;
  bool isVisible_ = false;
};

StatusLine statusLine;

struct Output {
  explicit Output(int opened = STDOUT_FILENO, std::string path = "standard output")
      : descriptor(opened), name(std::move(path)), isTerminal(isatty(opened) != 0) {
    struct stat status{};
    isFile = fstat(opened, &status) == 0 && S_ISREG(status.st_mode);
  }

  int descriptor;
  std::string name;
  bool isTerminal;
  bool isFile = false;
};

Output& output() {
  static Output current;
  return current;
}

}  // namespace

void useUtf8() {
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
}

void print(std::string_view text) {
  const Output& out = output();
  const std::string shown = out.isTerminal ? harmless(text) : "";
  if (out.isTerminal) text = shown;
  if (!out.isFile) statusLine.allow(false);
  while (!text.empty()) {
    throwIfSignalled();
    const ssize_t written = write(out.descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EPIPE && !isOutputRedirected()) {
      throw ReaderLeft();
    } else if (errno == EAGAIN) {
      pollfd wait{out.descriptor, POLLOUT, 0};
      poll(&wait, 1, -1);
    } else if (errno != EINTR) {
      throw Error("Cannot write to " + out.name + ": " + std::generic_category().message(errno));
    }
  }
}

void redirectOutput(const std::string& path) {
  Output next;
  if (!path.empty()) {
    const int opened = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (opened < 0)
      throw InputError("Cannot write " + path + ": " + std::generic_category().message(errno));
    next = Output(opened, path);
  }
  if (isOutputRedirected()) close(output().descriptor);
  output() = std::move(next);
}

bool isOutputRedirected() { return output().descriptor != STDOUT_FILENO; }

size_t outputWidth() { return terminalWidth(output().descriptor); }

std::string withHome(const std::string& path) {
  const char* home = std::getenv("HOME");
  return home != nullptr && path.starts_with("~/") ? home + path.substr(1) : path;
}

void printIfLong(std::string& pending) {
  if (pending.size() < 65536) return;
  print(pending);
  pending.clear();
}

void printNote(std::string_view line) { statusLine.writeAbove(harmless(line) + '\n'); }

void printError(const std::exception& error) {
  printNote("kiln: " + std::string(trimmed(error.what())));
}

bool beginStatus() {
  static const bool canRedraw = [] {
    const char* terminal = std::getenv("TERM");
    return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string(terminal) != "dumb");
  }();
  statusLine.allow(canRedraw);
  return canRedraw;
}

void showStatus(std::string_view text) { statusLine.show(text); }

size_t terminalWidth(int descriptor) {
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

}  // namespace kiln::tools
