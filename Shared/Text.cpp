#include "Shared/Text.h"

#include <array>
#include <charconv>

namespace kiln {
namespace {

std::string quote(std::string_view text, char mark) {
  std::string quoted(1, mark);
  for (const char c : text) quoted.append(c == mark ? 2 : 1, c);
  return quoted + mark;
}

}  // namespace

std::string lowerCase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string quoteName(std::string_view name) { return quote(name, '"'); }

std::string quoteString(std::string_view text) {
  // SQL text ends at a NUL, so one has to be computed.
  const size_t nul = text.find('\0');
  if (nul == text.npos) return quote(text, '\'');
  std::string sql = "concat(";
  for (size_t end = nul; end != text.npos; end = text.find('\0')) {
    sql += concat(quote(text.substr(0, end), '\''), ", chr(0), ");
    text.remove_prefix(end + 1);
  }
  return concat(sql, quote(text, '\''), ')');
}

std::string formatFixed(double value, int decimals) {
  std::array<char, 400> digits{};
  const auto result =
      std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed, decimals);
  return {digits.data(), result.ptr};
}

std::string formatBytes(uint64_t bytes) {
  if (bytes < 1024) return concat(bytes, " B");
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return concat(formatFixed(value, 1), ' ', kUnits.at(unit));
}

}  // namespace kiln
