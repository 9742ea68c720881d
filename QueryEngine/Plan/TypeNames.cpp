#include "QueryEngine/Plan/TypeNames.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <set>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// Skips blanks, and then `wanted` if it is next.
bool take(std::string_view& text, char wanted) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  if (!text.starts_with(wanted)) return false;
  text.remove_prefix(1);
  return true;
}

bool takeNumber(std::string_view& text, int& number) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(stop - text.data());
  return error == std::errc();
}

std::optional<Type> decimalOf(std::string_view text) {
  int precision = 0;
  int scale = 0;
  if (!takeNumber(text, precision) || (take(text, ',') && !takeNumber(text, scale)) ||
      !take(text, ')') || !text.empty()) {
    return std::nullopt;
  }
  return Type::decimal(precision, scale);
}

std::optional<Type> enumOf(std::string_view text) {
  std::vector<std::string> labels;
  while (take(text, '\'')) {
    std::string& label = labels.emplace_back();
    for (;;) {
      const size_t quote = text.find('\'');
      if (quote == std::string_view::npos) return std::nullopt;
      const bool doubled = text.substr(quote).starts_with("''");
      label += text.substr(0, quote + (doubled ? 1 : 0));
      text.remove_prefix(quote + (doubled ? 2 : 1));
      if (!doubled) break;
    }
    if (!take(text, ',')) break;
  }
  const bool distinct = std::set(labels.begin(), labels.end()).size() == labels.size();
  if (!take(text, ')') || !text.empty() || !distinct) return std::nullopt;
  return Type::enumeration(std::move(labels));
}

}  // namespace

std::optional<Type> findType(std::string_view name) {
  static constexpr std::array<std::pair<std::string_view, TypeId>, 6> kAliases{
      {{"BOOL", TypeId::Boolean},
       {"INT", TypeId::Int32},
       {"REAL", TypeId::Float},
       {"TEXT", TypeId::Varchar},
       {"STRING", TypeId::Varchar},
       {"TIMESTAMPTZ", TypeId::TimestampTz}}};
  const size_t bracket = name.find('(');
  std::string word(name.substr(0, bracket));
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::toupper(c); });
  if (bracket != std::string_view::npos) {
    if (word == "DECIMAL" || word == "NUMERIC") return decimalOf(name.substr(bracket + 1));
    return word == "ENUM" ? enumOf(name.substr(bracket + 1)) : std::nullopt;
  }
  for (const auto& [alias, id] : kAliases) {
    if (word == alias) return id;
  }
  for (int i = 0; i <= static_cast<int>(TypeId::Varchar); ++i) {
    const auto id = static_cast<TypeId>(i);
    if (id != TypeId::Decimal && id != TypeId::Enum && Type(id).name() == word) return id;
  }
  return std::nullopt;
}

Type parseType(std::string_view name) {
  if (auto type = findType(name)) return *type;
  throw InputError(concat("Kiln has no type \"", name,
                          "\": write one such as BIGINT, DOUBLE, DECIMAL(15,2), DATE or VARCHAR"));
}

}  // namespace kiln
