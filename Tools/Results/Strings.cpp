#include "Tools/Results/Strings.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>

#include "kiln/Error.h"

namespace kiln::tools {
namespace {

struct CloseFile {
  void operator()(FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<FILE, CloseFile>;

[[noreturn]] void throwFileError(const char* verb, const std::string& path) {
  const std::string cause = std::generic_category().message(errno);
  throw InputError(formatted("Cannot %s %s: %s", verb, path.c_str(), cause.c_str()));
}

}  // namespace

std::string formatted(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  std::string text(std::vsnprintf(nullptr, 0, format, arguments), '\0');
  va_end(arguments);
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size() + 1, format, arguments);
  va_end(arguments);
  return text;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  const size_t first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces(1);
  for (const char c : text) {
    if (c == separator) {
      pieces.emplace_back();
    } else {
      pieces.back() += c;
    }
  }
  return pieces;
}

std::string enclosed(std::string_view text, char quote) {
  std::string result(1, quote);
  for (const char c : text) result.append(c == quote ? 2 : 1, c);
  return result + quote;
}

std::string jsonString(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      result += {'\\', c};
    } else if (c == '\n') {
      result += "\\n";
    } else if (static_cast<unsigned char>(c) < ' ' || c == 0x7f) {
      result += formatted("\\u%04x", c);
    } else {
      result += c;
    }
  }
  return result + '"';
}

std::string readFile(const std::string& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) throwFileError("read", path);
  std::string text;
  std::array<char, 16384> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    text.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) throwFileError("read", path);
  return text;
}

void writeFile(const std::string& path, std::string_view text) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  const bool inPlace = fs::exists(old) && !fs::is_regular_file(old);  // Such as /dev/stdout.
  const std::string target = fs::is_regular_file(old) ? fs::canonical(path).string() : path;
  const std::string written = inPlace ? path : formatted("%s.%d.tmp", target.c_str(), getpid());

  const File file(std::fopen(written.c_str(), inPlace ? "wb" : "wbx"));
  if (!file) throwFileError("write", path);
  if (fs::is_regular_file(old)) fs::permissions(written, old.permissions(), error);
  if (std::fwrite(text.data(), 1, text.size(), file.get()) == text.size() &&
      std::fflush(file.get()) == 0 &&
      (inPlace || std::rename(written.c_str(), target.c_str()) == 0)) {
    return;
  }
  const int cause = errno;
  if (!inPlace) fs::remove(written, error);
  errno = cause;
  throwFileError("write", path);
}

}  // namespace kiln::tools
