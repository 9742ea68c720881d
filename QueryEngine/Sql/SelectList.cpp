#include "QueryEngine/Sql/SelectList.h"

#include <algorithm>

#include "QueryEngine/Sql/Parameters.h"

namespace kiln {

std::vector<std::string> spelledNames(std::string_view query) {
  const Tokens tokens = tokenize(query);
  const auto isUnion = [](const Token& token) { return token.is("union"); };
  if (tokens.size() < 2 || !tokens[0].is("select") || std::ranges::any_of(tokens, isUnion) ||
      !parameterNames(tokens).empty()) {
    return {};
  }
  // Whether a bare name keeps its capitals is a setting, which the plan is made without.
  const auto isName = [&](const Token& token) {
    return token.kind == Token::Kind::QuotedName ||
           (token.kind == Token::Kind::Word && query.substr(token.begin).starts_with(token.text));
  };
  std::vector<std::string> names;
  size_t first = tokens[1].is("distinct") ? 2 : 1;
  for (size_t i = first; i < tokens.size(); ++i) {
    if (tokens[i].is("(")) i = closingParenthesis(tokens, i);
    if (i == tokens.size() || !tokens[i].isAnyOf({",", "from"})) continue;
    const size_t length = i - first;
    const bool isColumn = length == 1 || (length == 3 && tokens[i - 2].is("."));
    if (!(isColumn || (length > 2 && tokens[i - 2].is("as"))) || !isName(tokens[i - 1])) break;
    names.push_back(tokens[i - 1].text);
    if (tokens[i].is("from")) return names;
    first = i + 1;
  }
  return {};
}

}  // namespace kiln
