#include "Tools/Cli/Printable.h"

#include <cwchar>

#include "Tools/Results/Strings.h"

namespace kiln::tools {
namespace {

/// Removes the first character of `text`, which is not empty.
Printable takeCharacter(std::string_view& text) {
  std::mbstate_t state{};
  const auto byte = static_cast<unsigned char>(text.front());
  auto character = static_cast<wchar_t>(byte);
  size_t size = byte < 0x80 ? 1 : std::mbrtowc(&character, text.data(), text.size(), &state);
  if (size > text.size()) size = 1;  // Not UTF-8.
  const std::string bytes(text.substr(0, size));
  text.remove_prefix(size);

  if (character == L'\n') return {"\\n", 2};
  if (character == L'\t') return {"\\t", 2};
  if (character < 0x20 || (character >= 0x7f && character < 0xa0)) {
    return {formatted("\\x%02x", static_cast<unsigned>(character)), 4};
  }
  // These end a line, or turn the rest of it around.
  if ((character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069))
    return {formatted("\\u%04x", static_cast<unsigned>(character)), 6};
  const int width = wcwidth(character);
  return {bytes, width < 0 ? 1 : static_cast<size_t>(width)};
}

}  // namespace

Printable takeUpTo(std::string_view& text, size_t limit) {
  Printable result;
  while (!text.empty()) {
    std::string_view rest = text;
    const Printable next = takeCharacter(rest);
    if (result.width + next.width > limit) break;
    result.text += next.text;
    result.width += next.width;
    text = rest;
  }
  return result;
}

Printable printable(std::string_view text, size_t limit) {
  std::string_view rest = text;
  Printable whole = takeUpTo(rest, limit);
  if (rest.empty()) return whole;
  const Printable start = takeUpTo(text, limit - 1);
  return {start.text + "…", start.width + 1};
}

}  // namespace kiln::tools
