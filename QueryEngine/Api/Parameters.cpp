#include "QueryEngine/Api/Parameters.h"

#include <algorithm>
#include <charconv>

#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr size_t kMostParameters = 1'000'000;

struct Placeholder {
  size_t begin;
  size_t end;
  size_t number;  ///< From 1; 0 for one with a name.
  std::string name;
};

size_t parameterNumber(const std::string& digits) {
  size_t number = 0;
  const char* end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, number).ptr != end || number == 0 ||
      number > kMostParameters) {
    throw InputError(
        concat("$", digits, " is no parameter: they count from 1 to ", kMostParameters));
  }
  return number;
}

std::vector<Placeholder> findPlaceholders(const Tokens& tokens) {
  std::vector<Placeholder> found;
  size_t highest = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const Token& mark = tokens[i];
    if (!mark.isAnyOf({"?", "$"})) continue;
    const Token& next = tokens[std::min(i + 1, tokens.size() - 1)];
    const bool touches = next.begin == mark.end;
    if (touches && next.kind == Token::Kind::Number) {
      found.push_back({mark.begin, next.end, parameterNumber(next.text)});
    } else if (mark.is("?")) {
      found.push_back({mark.begin, mark.end, highest + 1});
    } else if (touches && next.kind <= Token::Kind::QuotedName) {
      found.push_back({mark.begin, next.end, 0, lowerCase(next.text)});
    }
    if (!found.empty()) highest = std::max(highest, found.back().number);
  }
  if (highest != 0 && std::ranges::count(found, size_t{0}, &Placeholder::number) != 0) {
    throw InputError("A statement cannot have both named and numbered parameters");
  }
  return found;
}

/// A string literal, unless `text` holds a NUL, which SQL text cannot.
std::string stringExpression(std::string_view text) {
  if (text.find('\0') == std::string_view::npos) return quoteString(text);
  std::string digits;
  for (const unsigned char byte : text) {
    constexpr std::string_view kHex = "0123456789abcdef";
    digits += {kHex[byte / 16], kHex[byte % 16]};
  }
  return concat("system.main.decode(system.main.unhex('", digits, "'))");
}

/// DuckDB's cast from text misreads the brackets and quotes in such strings.
bool holdsDeepStrings(const std::string& type) {
  const Tokens tokens = tokenize(type);
  const auto countOf = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::count_if(tokens, [&](const Token& token) { return token.isAnyOf(words); });
  };
  return countOf({"[", "struct", "map"}) > 1 && countOf({"varchar", "blob", "json"}) > 0;
}

std::string literalFor(const SqlParameter& value) {
  if (!value.text) return value.type.empty() ? "(NULL)" : concat("CAST(NULL AS ", value.type, ')');
  if (holdsDeepStrings(value.type)) {
    throw InputError(concat("A parameter cannot be a ", value.type, "; register it as a table"));
  }
  // As in DuckDB, a string takes the type that its place needs, such as DATE. SQL would join two
  // strings that only a line break parts, and the comments keep that from happening.
  const std::string text = stringExpression(*value.text);
  if (value.type.empty() || value.type == "VARCHAR") return concat("/**/", text, "/**/");
  return concat("CAST(", text, " AS ", value.type, ')');
}

}  // namespace

std::vector<std::string> parameterNames(const Tokens& tokens) {
  std::vector<std::string> names;
  for (const Placeholder& placeholder : findPlaceholders(tokens)) {
    while (names.size() < placeholder.number) names.push_back(std::to_string(names.size() + 1));
    if (placeholder.number == 0 && std::ranges::count(names, placeholder.name) == 0) {
      names.push_back(placeholder.name);
    }
  }
  return names;
}

void requireNoParameters(const Tokens& tokens) {
  if (const std::vector<std::string> names = parameterNames(tokens); !names.empty()) {
    throw InputError(concat("No value was given for the parameter $", names[0]));
  }
}

std::string withParameters(std::string_view sql, std::span<const SqlParameter> values) {
  const Tokens tokens = tokenize(sql);
  const std::vector<std::string> names = parameterNames(tokens);
  std::map<std::string, std::string> literals;
  for (size_t i = 0; i < values.size(); ++i) {
    const bool byPosition = values[i].name.empty();
    if (byPosition && i >= names.size()) {
      throw InputError(concat("The statement has ", names.size(), " parameters, but ",
                              values.size(), " values were given"));
    }
    const std::string name = byPosition ? names[i] : lowerCase(values[i].name);
    if (!byPosition && std::ranges::count(names, name) == 0) {
      throw InputError(concat("The statement has no parameter $", values[i].name));
    }
    if (!literals.emplace(name, literalFor(values[i])).second) {
      throw InputError(concat("Two values were given for the parameter $", name));
    }
  }

  std::string text;
  size_t copied = 0;
  for (const Placeholder& placeholder : findPlaceholders(tokens)) {
    const std::string& name =
        placeholder.number == 0 ? placeholder.name : names[placeholder.number - 1];
    const auto literal = literals.find(name);
    if (literal == literals.end()) {
      throw InputError(concat("No value was given for the parameter $", name));
    }
    text += concat(sql.substr(copied, placeholder.begin - copied), ' ', literal->second, ' ');
    copied = placeholder.end;
  }
  return text.append(sql.substr(copied));
}

}  // namespace kiln
