#include "Tools/Cli/Console.h"

#include <langinfo.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <clocale>
#include <cstdio>
#include <mutex>
#include <string>
#include <system_error>

#include "Tools/Cli/CtrlC.h"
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

class ProgressLine {
 public:
  /// Draws at most ten times a second, and not at all for work that is over sooner.
  void update(std::string text) {
    const std::scoped_lock lock(mutex_);
    const auto now = Clock::now();
    const bool isDue = due_ != Clock::time_point() && now >= due_;
    if (isDue || due_ == Clock::time_point()) due_ = now + std::chrono::milliseconds(100);
    if (!isDue) return;
    const size_t width = terminalWidth(STDERR_FILENO);
    if (width > 0 && text.size() >= width) text.resize(width - 1);
    writeToStandardError("\r" + text + "\x1b[K");
    isVisible_ = true;
  }

  void erase() {
    const std::scoped_lock lock(mutex_);
    if (isVisible_) writeToStandardError("\r\x1b[K");
    isVisible_ = false;
    due_ = {};
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::mutex mutex_;
  Clock::time_point due_;
  bool isVisible_ = false;
};

ProgressLine progressLine;

}  // namespace

void useUtf8() {
  std::setlocale(LC_CTYPE, "");
  if (std::string_view(nl_langinfo(CODESET)) != "UTF-8") std::setlocale(LC_CTYPE, "C.UTF-8");
}

void print(std::string_view text) {
  static const bool isTerminal = isatty(STDOUT_FILENO) != 0;
  const std::string shown = isTerminal ? harmless(text) : "";
  if (isTerminal) text = shown;
  progressLine.erase();
  while (!text.empty()) {
    throwIfSignalled();
    const ssize_t written = write(STDOUT_FILENO, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EPIPE) {
      throw ReaderLeft();
    } else if (errno == EAGAIN) {
      pollfd output{STDOUT_FILENO, POLLOUT, 0};
      poll(&output, 1, -1);
    } else if (errno != EINTR) {
      throw Error("Cannot write to standard output: " + std::generic_category().message(errno));
    }
  }
}

void printIfLong(std::string& pending) {
  if (pending.size() < 65536) return;
  print(pending);
  pending.clear();
}

void printNote(std::string_view line) {
  progressLine.erase();
  writeToStandardError(harmless(line) + '\n');
}

void printError(const std::exception& error) {
  printNote("kiln: " + std::string(trimmed(error.what())));
}

void showLoadProgress(std::string_view table, uint64_t rowsDone, uint64_t rowsTotal,
                      bool finished) {
  static const bool isTerminal = isatty(STDERR_FILENO) != 0;
  if (!isTerminal) return;
  if (finished) return progressLine.erase();
  const auto done = static_cast<double>(rowsDone);
  const std::string share =
      rowsTotal == 0
          ? ""
          : formatted("%3.0f%%, ", std::min(100.0, 100 * done / static_cast<double>(rowsTotal)));
  progressLine.update(formatted("Loading %s%.1f million rows of ", share.c_str(), done / 1e6) +
                      harmless(table));
}

size_t terminalWidth(int descriptor) {
  winsize size{};
  return ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

}  // namespace kiln::tools
