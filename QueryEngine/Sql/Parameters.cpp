#include "QueryEngine/Sql/Parameters.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "Shared/FunctionRef.h"
#include "Shared/Text.h"
#include "kiln/Session.h"

namespace kiln {
namespace {

constexpr size_t kMostParameters = 1'000'000;

struct Placeholder {
  size_t begin;
  size_t end;
  size_t number;  ///< From 1; 0 for one with a name.
  std::string name;
  bool needsParentheses = false;  ///< To take an expression in its place.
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
    if (found.empty() || found.back().begin != mark.begin) continue;
    found.back().needsParentheses = i > 0 && tokens[i - 1].isAnyOf({"interval", "to"});
    highest = std::max(highest, found.back().number);
  }
  if (highest != 0 && std::ranges::count(found, size_t{0}, &Placeholder::number) != 0) {
    throw InputError("A statement cannot have both named and numbered parameters");
  }
  return found;
}

/// DuckDB's cast from text misreads the brackets and quotes in such strings.
bool holdsDeepStrings(const std::string& type) {
  const Tokens tokens = tokenize(type);
  const auto countOf = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::count_if(tokens, [&](const Token& token) { return token.isAnyOf(words); });
  };
  return countOf({"[", "struct", "map"}) > 1 && countOf({"varchar", "blob", "json"}) > 0;
}

/// Adds the text to `values`, and gives the SQL that stands for the parameter.
std::string placeholderFor(const SqlParameter& value, std::vector<std::string>& values) {
  if (value.text && holdsDeepStrings(value.type)) {
    throw InputError(concat("A parameter cannot be a ", value.type, "; register it as a table"));
  }
  if (value.text) values.push_back(*value.text);
  const std::string text = value.text ? concat('$', values.size()) : "(NULL)";
  // As in DuckDB, a string takes the type that its place needs, such as DATE.
  const bool isUntyped = value.type.empty() || (value.text && value.type == "VARCHAR");
  return isUntyped ? text : concat("CAST(", text, " AS ", value.type, ')');
}

/// The text with `spell(token)` for each `$n`.
std::string respelled(const Statement& statement, FunctionRef<std::string(const Token&)> spell) {
  std::string text;
  size_t copied = 0;
  for (const Token& token : statement.tokens()) {
    if (token.parameter == 0) continue;
    text += concat(statement.text().substr(copied, token.begin - copied), spell(token));
    copied = token.end;
  }
  return text.append(statement.text(), copied);
}

/// Setting a variable costs a statement, so the many values of a long IN share some, as lists. But
/// an element of a list does not take the type that its place needs, and so must stand in a cast.
constexpr size_t kValuesInList = 32;

bool isInList(const Statement& statement, const Token& token) {
  const Tokens& tokens = statement.tokens();
  const auto position = static_cast<size_t>(&token - tokens.data());
  return token.parameter > kValuesInList && position >= 2 && tokens[position - 2].is("cast");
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

Statement Statement::withParameters(std::span<const SqlParameter> values) const {
  const std::vector<std::string> names = parameterNames(tokens_);
  if (values.empty() && (names.empty() || verb_ == "prepare")) return *this;
  const bool defines = verb_ == "prepare" || verb_ == "alter" ||
                       (verb_ == "create" && !innerQuery() && !mentions("secret"));
  if (defines) throw InputError("A definition, such as a view's, cannot hold a parameter");
  std::vector<std::string> texts;
  std::map<std::string, std::string> spelled;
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
    if (!spelled.emplace(name, placeholderFor(values[i], texts)).second) {
      throw InputError(concat("Two values were given for the parameter $", name));
    }
  }

  std::string text;
  size_t copied = 0;
  for (const Placeholder& placeholder : findPlaceholders(tokens_)) {
    const std::string& name =
        placeholder.number == 0 ? placeholder.name : names[placeholder.number - 1];
    const auto value = spelled.find(name);
    if (value == spelled.end()) {
      throw InputError(concat("No value was given for the parameter $", name));
    }
    text += concat(
        text_.substr(copied, placeholder.begin - copied),
        placeholder.needsParentheses ? concat(" (", value->second, ')') : ' ' + value->second, ' ');
    copied = placeholder.end;
  }
  Statement valued("");
  valued.values_ = std::make_shared<std::vector<std::string>>(std::move(texts));
  return valued.withText(text.append(text_, copied));
}

BoundSql boundSql(const Statement& statement) {
  std::vector<std::string> values;
  std::map<size_t, size_t> numbers;
  std::string text = respelled(statement, [&](const Token& token) {
    const auto [number, isNew] = numbers.try_emplace(token.parameter, values.size() + 1);
    if (isNew) values.push_back(token.text);
    return concat('$', number->second);
  });
  return {std::move(text), std::move(values)};
}

std::string overVariables(const Statement& statement) {
  return respelled(statement, [&](const Token& token) {
    if (!isInList(statement, token)) return concat("getvariable('$", token.parameter, "')");
    return concat("system.main.list_extract(getvariable('$$", token.parameter / kValuesInList,
                  "'), ", token.parameter % kValuesInList + 1, ')');
  });
}

ParameterVariables::ParameterVariables(const Statement& statement, Connection& connection,
                                       const StopToken& stop)
    : ParameterVariables(connection) {  // So that a failure below runs the destructor.
  const auto set = [&](const std::string& name, const BoundSql& value) {
    reset_ += concat("RESET VARIABLE \"", name, "\";");
    connection.execute({concat("SET VARIABLE \"", name, "\" = ", value.text), value.values}, stop);
  };
  std::map<size_t, std::array<std::string, kValuesInList>> lists;
  for (const Token& token : statement.tokens()) {
    if (isInList(statement, token)) {
      lists[token.parameter / kValuesInList][token.parameter % kValuesInList] = token.text;
    } else if (token.parameter != 0) {
      set(concat('$', token.parameter), {"$1::VARCHAR", {token.text}});
    }
  }
  for (const auto& [number, values] : lists) {
    const std::string places = join(values, ", ", [](const std::string&) { return "?::VARCHAR"; });
    set(concat("$$", number), {concat('[', places, ']'), {values.begin(), values.end()}});
  }
}

ParameterVariables::~ParameterVariables() {
  if (!reset_.empty()) connection_.tryExecute(reset_);
}

}  // namespace kiln
