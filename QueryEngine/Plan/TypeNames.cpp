#include "QueryEngine/Plan/TypeNames.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <set>

#include "Shared/Limits.h"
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

/// What follows an opening `quote`, which is doubled within it.
std::optional<std::string> takeQuoted(std::string_view& text, char quote) {
  for (std::string quoted;;) {
    const size_t end = text.find(quote);
    if (end == std::string_view::npos) return std::nullopt;
    quoted += text.substr(0, end);
    text.remove_prefix(end + 1);
    if (!text.starts_with(quote)) return quoted;
    quoted += quote;
    text.remove_prefix(1);
  }
}

std::string takeUntil(std::string_view& text, std::string_view stops) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  const std::string_view word = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(word.size());
  return std::string(word);
}

std::optional<Type> takeDecimal(std::string_view& text) {
  int precision = 0;
  int scale = 0;
  if (!takeNumber(text, precision) || (take(text, ',') && !takeNumber(text, scale))) return {};
  return Type::decimal(precision, scale);
}

std::optional<Type> takeEnum(std::string_view& text) {
  std::vector<std::string> labels;
  while (take(text, '\'')) {
    std::optional<std::string> label = takeQuoted(text, '\'');
    if (!label) return std::nullopt;
    labels.push_back(std::move(*label));
    if (!take(text, ',')) break;
  }
  if (std::set(labels.begin(), labels.end()).size() != labels.size()) return std::nullopt;
  return Type::enumeration(std::move(labels));
}

std::optional<Type> simpleType(const std::string& word) {
  static constexpr std::array<std::pair<std::string_view, TypeId>, 6> kAliases{
      {{"BOOL", TypeId::Boolean},
       {"INT", TypeId::Int32},
       {"REAL", TypeId::Float},
       {"TEXT", TypeId::Varchar},
       {"STRING", TypeId::Varchar},
       {"TIMESTAMPTZ", TypeId::TimestampTz}}};
  for (const auto& [alias, id] : kAliases) {
    if (word == alias) return id;
  }
  for (int i = 0; i <= static_cast<int>(TypeId::Blob); ++i) {
    const auto id = static_cast<TypeId>(i);
    if (id != TypeId::Decimal && id != TypeId::Enum && Type(id).name() == word) return id;
  }
  const Type carried = Type::opaque(word);
  return carried.id() == TypeId::Opaque ? std::optional(carried) : std::nullopt;
}

/// The members of `row(...)` have none.
bool startsWithName(std::string_view member) {
  const std::string words = takeUntil(member, "([,)");
  return words.starts_with('"') || (words.find(' ') != std::string::npos && !simpleType(words));
}

// NOLINTBEGIN(misc-no-recursion): bounded by kMaxTypeDepth.

std::optional<Type> takeType(std::string_view& text, size_t depth);

std::optional<Type> takeMembers(std::string_view& text, bool isMap, size_t depth) {
  std::vector<Field> members;
  do {
    std::optional<std::string> name = "";
    if (!isMap && startsWithName(text))
      name = take(text, '"') ? takeQuoted(text, '"') : takeUntil(text, " ");
    const std::optional<Type> type = takeType(text, depth + 1);
    if (!name || !type) return std::nullopt;
    members.push_back({*name, *type});
  } while (take(text, ','));
  if (!isMap) return Type::structure(std::move(members));
  return members.size() == 2 ? std::optional(Type::map(members[0].type, members[1].type))
                             : std::nullopt;
}

std::optional<Type> takeType(std::string_view& text, size_t depth) {
  if (depth > kMaxTypeDepth) return std::nullopt;
  std::string word = takeUntil(text, "([,)");
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::toupper(c); });
  std::optional<Type> type;
  if (take(text, '(')) {
    if (word == "DECIMAL" || word == "NUMERIC") type = takeDecimal(text);
    if (word == "ENUM") type = takeEnum(text);
    if (word == "STRUCT" || word == "MAP") type = takeMembers(text, word == "MAP", depth);
    if (!take(text, ')')) return std::nullopt;
  } else {
    type = simpleType(word);
  }
  while (type && take(text, '[')) {
    int size = 0;
    const bool isArray = takeNumber(text, size);
    if (!take(text, ']') || (isArray && size < 1) || ++depth > kMaxTypeDepth) return std::nullopt;
    type = isArray ? Type::array(*type, size) : Type::list(*type);
  }
  return type;
}

// NOLINTEND(misc-no-recursion)

}  // namespace

std::optional<Type> findType(std::string_view name) {
  const std::optional<Type> type = takeType(name, 0);
  return name.empty() ? type : std::nullopt;
}

Type parseType(std::string_view name) {
  if (auto type = findType(name)) return *type;
  throw InputError(concat("Kiln has no type \"", name,
                          "\": write one such as BIGINT, DOUBLE, DECIMAL(15,2), DATE or VARCHAR"));
}

}  // namespace kiln
