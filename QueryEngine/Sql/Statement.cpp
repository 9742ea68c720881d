#include "QueryEngine/Sql/Statement.h"

#include <algorithm>
#include <utility>

#include "Shared/Limits.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

bool startsQuery(const Token& token) {
  return token.isAnyOf(
      {"select", "from", "with", "values", "table", "pivot", "unpivot", "pivot_wider", "("});
}

/// The first position from `start` that is outside all parentheses and that `matches`.
template <typename Predicate>
size_t findOutermost(const Tokens& tokens, size_t start, Predicate matches) {
  for (size_t i = start; i < tokens.size(); ++i) {
    if (matches(i)) return i;
    if (tokens[i].is("(")) i = closingParenthesis(tokens, i);
  }
  return tokens.size();
}

std::string findVerb(const Tokens& tokens) {
  if (tokens.empty()) return "";
  if (tokens[0].is("with")) {
    const size_t verb = findOutermost(tokens, 1, [&](size_t i) {
      return tokens[i - 1].is(")") && !tokens[i].isAnyOf({",", "as", "using"});
    });
    if (verb < tokens.size() && tokens[verb].isAnyOf({"insert", "update", "delete", "merge"})) {
      return tokens[verb].text;
    }
  }
  return startsQuery(tokens[0]) ? "select" : tokens[0].text;
}

Tokens tokenizeWithinLimit(std::string_view sql) {
  Tokens tokens;
  size_t depth = 0;
  forEachToken(sql, [&](Token&& token) {
    if (token.isAnyOf({")", "]", "}"}) && depth > 0) --depth;
    if (token.isAnyOf({"(", "[", "{"}) && ++depth > kMaxBracketDepth) {
      throw InputError(concat("The statement nests brackets more than ", kMaxBracketDepth,
                              " deep, which is the limit"));
    }
    tokens.push_back(std::move(token));
  });
  return tokens;
}

bool isOneOf(std::string_view word, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, word) != choices.end();
}

}  // namespace

Statement::Statement(std::string_view sql) {
  if (sql.size() > kMaxStatementBytes) {
    throw InputError(concat("The statement is ", formatBytes(sql.size()), " long; the limit is ",
                            formatBytes(kMaxStatementBytes)));
  }
  if (sql.find('\0') != std::string_view::npos) {
    throw InputError("The statement holds a NUL byte; SQL must be UTF-8 text");
  }
  tokens_ = tokenizeWithinLimit(sql);
  const auto isSemicolon = [](const Token& token) { return token.is(";"); };
  while (!tokens_.empty() && isSemicolon(tokens_.back())) tokens_.pop_back();
  tokens_.erase(tokens_.begin(), std::ranges::find_if_not(tokens_, isSemicolon));
  if (tokens_.empty()) return;
  if (std::ranges::any_of(tokens_, isSemicolon)) {
    throw InputError("Expected one statement but found several; split them with splitScript");
  }

  const size_t begin = tokens_.front().begin;
  text_ = sql.substr(begin, tokens_.back().end - begin);
  size_t gap = 0;
  for (Token& token : tokens_) {
    token.begin -= begin;
    token.end -= begin;
    // DuckDB 1.5.1 takes a quote in a comment for a real one, and then alters the spaces in
    // strings.
    const auto isQuote = [](char c) { return c == '\'' || c == '"' || c == '$'; };
    std::replace_if(&text_[gap], &text_[token.begin], isQuote, ' ');
    gap = token.end;
  }
  verb_ = findVerb(tokens_);
}

Statement Statement::withText(std::string_view sql) const {
  Statement other(sql);
  other.values_ = values_;
  other.replacePlan = replacePlan;
  if (!hasValues()) return other;
  Tokens merged;
  for (Token& token : other.tokens_) {
    if (token.kind == Token::Kind::Number && !merged.empty() && merged.back().is("$")) {
      const size_t number = std::stoul(token.text);
      merged.back() = {Token::Kind::String, merged.back().begin, token.end, values_->at(number - 1),
                       number};
    } else {
      merged.push_back(std::move(token));
    }
  }
  other.tokens_ = std::move(merged);
  return other;
}

bool Statement::isQuery() const { return verb_ == "select"; }

bool Statement::onlyReads() const {
  if (mentions("checkpoint") || mentions("force_checkpoint")) return false;
  if (verb_ == "explain") return !mentions("analyze") && !mentions("analyse");
  return isOneOf(verb_, {"select", "describe", "desc", "show", "summarize"});
}

bool Statement::changesRows() const {
  return isOneOf(verb_, {"insert", "update", "delete", "merge"});
}

bool Statement::createsTable() const {
  const auto object = std::ranges::find_if_not(tokens_, [](const Token& token) {
    return token.isAnyOf({"create", "or", "replace", "temp", "temporary", "local"});
  });
  return verb_ == "create" && object != tokens_.end() && object->is("table");
}

bool Statement::copiesOut() const {
  if (verb_ != "copy") return false;
  const size_t direction =
      findOutermost(tokens_, 1, [&](size_t i) { return tokens_[i].isAnyOf({"to", "from"}); });
  return direction < tokens_.size() && tokens_[direction].is("to");
}

bool Statement::mayReadTables() const {
  return onlyReads() || isOneOf(verb_, {"execute", "call", "copy", "explain"}) ||
         std::ranges::any_of(tokens_, [previous = &tokens_[0]](const Token& token) mutable {
           const bool startsStatement =
               std::exchange(previous, &token)
                   ->isAnyOf({"create", "replace", "temp", "drop", "alter"});
           return token.isAnyOf(
                      {"select", "from", "using", "pivot", "unpivot", "describe", "summarize"}) ||
                  (token.is("table") && !startsStatement);
         });
}

bool Statement::names(std::string_view lowerCaseName) const {
  return std::ranges::any_of(
      tokens_, [&](const Token& token) { return lowerCase(token.text) == lowerCaseName; });
}

bool Statement::mentions(std::string_view word) const {
  return std::ranges::any_of(tokens_, [word](const Token& token) { return token.is(word); });
}

std::optional<std::set<std::string>> Statement::tablesChanged() const {
  std::set<std::string> names;
  if (isOneOf(verb_, {"set", "reset", "use", "begin", "start", "prepare", "deallocate", "comment",
                      "checkpoint"}) ||
      onlyReads()) {
    return names;
  }
  const bool namesItsTarget = isOneOf(verb_, {"insert", "update", "delete", "merge", "truncate",
                                              "copy", "create", "alter", "drop"});
  if (!namesItsTarget) return std::nullopt;

  const std::optional<Span> query = innerQuery();
  for (const Token& token : tokens_) {
    if (query && token.begin >= query->begin && token.end <= query->end) continue;
    if (token.isAnyOf({"schema", "database", "cascade"})) return std::nullopt;
    if (token.canBeName() && token.parameter == 0) names.insert(lowerCase(token.text));
  }
  return names;
}

std::optional<Statement> Statement::asInnerQuery() const {
  const std::optional<Span> span = innerQuery();
  if (!span) return std::nullopt;
  return withText(std::string_view(text_).substr(span->begin, span->end - span->begin));
}

std::optional<Statement::Span> Statement::innerQuery() const {
  const size_t count = tokens_.size();
  const auto span = [&](size_t first, size_t end) -> std::optional<Span> {
    if (first >= end || !startsQuery(tokens_[first])) return std::nullopt;
    return Span{tokens_[first].begin, tokens_[end - 1].end};
  };
  if (count < 4) return std::nullopt;

  if (tokens_[0].is("copy") && tokens_[1].is("(")) return span(2, closingParenthesis(tokens_, 1));

  if (createsTable()) {
    const size_t as = findOutermost(tokens_, 1, [&](size_t i) { return tokens_[i].is("as"); });
    return tokens_.back().is("data") ? std::nullopt : span(as + 1, count);
  }

  if (!changesRows()) return std::nullopt;

  if (tokens_[0].is("with")) {
    const size_t open = findOutermost(tokens_, 2, [&](size_t i) {
      return tokens_[i].is("(") && tokens_[i - 1].isAnyOf({"as", "materialized"});
    });
    const size_t close = open < count ? closingParenthesis(tokens_, open) : count;
    const bool isOnly = close + 1 < count && tokens_[close + 1].is(verb_);
    return isOnly && verb_ != "insert" && !tokens_[1].is("recursive") ? span(open + 1, close)
                                                                      : std::nullopt;
  }

  if (verb_ != "insert") {
    const size_t open = 1 + findOutermost(tokens_, 2, [&](size_t i) {
                          return tokens_[i].is(verb_ == "update" ? "from" : "using") &&
                                 !tokens_[i - 1].is("distinct");
                        });
    // Another parenthesis may open a join, and VALUES are not worth a query.
    const bool isQuery = open + 1 < count && tokens_[open].is("(") &&
                         tokens_[open + 1].isAnyOf({"select", "from", "with"});
    return isQuery ? span(open + 1, closingParenthesis(tokens_, open)) : std::nullopt;
  }

  // A parenthesis here may open a list of columns, and VALUES may be followed by DEFAULT.
  const size_t first = findOutermost(tokens_, 3, [&](size_t i) {
    return tokens_[i].isAnyOf({"select", "from", "with", "values"}) ||
           (tokens_[i].is("(") && i + 1 < count && tokens_[i + 1].isAnyOf({"select", "from"}));
  });
  if (first == count || tokens_[first].is("values")) return std::nullopt;
  const size_t end = findOutermost(tokens_, first, [&](size_t i) {
    return tokens_[i].is("returning") ||
           (tokens_[i].is("on") && i + 1 < count && tokens_[i + 1].is("conflict"));
  });
  return span(first, end);
}

bool Statement::storesInnerQuery() const {
  return verb_ == "copy" || verb_ == "create" ||
         (tokens_[0].is("insert") && !mentions("conflict") && !tokens_[1].is("or"));
}

std::optional<Statement::Explain> Statement::asExplain() const {
  const size_t count = tokens_.size();
  if (verb_ != "explain" || count < 2) return std::nullopt;
  const bool hasOptions = count > 4 && tokens_[1].is("(") && !startsQuery(tokens_[2]);
  const bool analyzes = tokens_[hasOptions ? 2 : 1].isAnyOf({"analyze", "analyse"});
  if (hasOptions && (!analyzes || !tokens_[3].is(")"))) return std::nullopt;
  const size_t first = 1 + (analyzes ? 1 : 0) + (hasOptions ? 2 : 0);
  if (first == count) return std::nullopt;
  return Explain{text_.substr(tokens_[first].begin), analyzes};
}

std::optional<Statement::Lookup> Statement::asLookup() const {
  const size_t count = tokens_.size();
  const auto find = [&](std::string_view word) {
    return findOutermost(tokens_, 0, [&](size_t i) { return tokens_[i].is(word); });
  };
  const size_t from = find("from");
  const size_t where = find("where");
  if (!isQuery() || from >= where || where == count || tokens_[0].is("with")) return std::nullopt;
  size_t name = from + 1;
  while (name + 2 < where && tokens_[name + 1].is(".")) name += 2;
  const auto widens = [](const Token& token) {
    return token.isAnyOf({"select", "from", "or", "not", "group", "union", "over"});
  };
  const auto rest = std::span(tokens_).subspan(from + 1);
  const auto list = std::span(tokens_).first(from).subspan(from > 0 ? 1 : 0);
  const bool hasAlias = where == name + 2 || (where == name + 3 && tokens_[name + 1].is("as"));
  if ((where != name + 1 && !hasAlias) || std::ranges::any_of(rest, widens) ||
      std::ranges::any_of(list, widens)) {
    return std::nullopt;
  }
  Lookup lookup{lowerCase(tokens_[name].text)};
  lookup.callsFunctions =
      std::ranges::any_of(list, [](const Token& token) { return token.is("("); });
  for (size_t i = where + 1; i + 2 < count; ++i) {
    const Token& value = tokens_[i + 2];
    const bool isValue = value.kind == Token::Kind::String || value.kind == Token::Kind::Number ||
                         value.isAnyOf({"-", "(", "cast", "date", "timestamp", "uuid"});
    if (tokens_[i - 1].isAnyOf({"where", "and", "."}) && tokens_[i + 1].isAnyOf({"=", "in"}) &&
        isValue) {
      lookup.columns.insert(lowerCase(tokens_[i].text));
    }
  }
  return lookup.columns.empty() ? std::nullopt : std::optional(std::move(lookup));
}

std::optional<Statement::Edit> Statement::asEdit() const {
  const size_t count = tokens_.size();
  const bool updates = verb_ == "update";
  const size_t first = updates ? 1 : 2;
  // With RETURNING, DuckDB moves each updated row to the end.
  if ((!updates && verb_ != "delete") || count <= first || !tokens_[0].is(verb_) ||
      mentions("returning")) {
    return std::nullopt;
  }
  size_t name = first;
  while (name + 2 < count && tokens_[name + 1].is(".")) name += 2;
  const auto find = [&](std::string_view word) {
    return findOutermost(tokens_, name + 1, [&](size_t i) { return tokens_[i].is(word); });
  };
  const size_t where = find("where");
  const size_t targetEnd = updates ? find("set") : where;
  Edit edit{lowerCase(tokens_[name].text)};
  bool isTarget = false;
  for (size_t i = targetEnd; i < where; ++i) {
    if (isTarget && tokens_[i].canBeName()) edit.columns.insert(lowerCase(tokens_[i].text));
    if (!isTarget && tokens_[i].is("(")) i = closingParenthesis(tokens_, i);
    if (i < where) isTarget = tokens_[i].isAnyOf({"set", ","}) || (isTarget && !tokens_[i].is("="));
  }
  const bool joins = std::ranges::any_of(std::span(tokens_).subspan(first), [](const Token& token) {
    return token.isAnyOf({"select", "from", "using", "table"});
  });
  if (!joins && where < count && targetEnd <= where) {
    edit.rows =
        concat(text_.substr(tokens_[first].begin, tokens_[targetEnd].begin - tokens_[first].begin),
               ' ', text_.substr(tokens_[where].begin));
  }
  return edit;
}

}  // namespace kiln
