#include "QueryEngine/Sql/TableMentions.h"

#include <algorithm>
#include <utility>

#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Sql/Catalog.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

bool endsFromClause(const Token& token) {
  return token.isAnyOf({"where", "group", "having", "order", "limit", "offset", "fetch", "window",
                        "qualify", "union", "except", "intersect", "select", "returning", "set",
                        "values", "with", "for", "to"});
}

bool mayBeAlias(const Token& token) {
  return token.canBeName() && !endsFromClause(token) &&
         !token.isAnyOf({"join", "inner", "left", "right", "full", "cross", "natural", "positional",
                         "asof", "semi", "anti", "on", "using", "pivot", "unpivot", "tablesample",
                         "at", "when"});
}

/// Whether a table's name may follow it at the start of a query.
bool takesBareTable(const Token& token) {
  return token.isAnyOf({"describe", "show", "summarize", "table", "pivot", "unpivot", "pivot_wider",
                        "pivot_longer"});
}

bool definesCte(const Tokens& tokens, size_t name) {
  if (name == 0 || !tokens[name - 1].isAnyOf({"with", "recursive", ","})) return false;
  const size_t as = 1 + (opensCall(tokens, name) ? closingParenthesis(tokens, name + 1) : name);
  return as + 1 < tokens.size() && tokens[as].isAnyOf({"as", "using"}) &&
         tokens[as + 1].isAnyOf({"(", "materialized", "not", "key"});
}

class MentionFinder {
 public:
  MentionFinder(std::string_view sql, const Tokens& tokens) : sql_(sql), tokens_(tokens) {}

  TableMentions run() {
    for (size_t i = 0; i < tokens_.size(); ++i) {
      const Token& token = tokens_[i];
      if (at(i - 1).is(".") && token.canBeName()) continue;
      if (definesCte(tokens_, i)) found_.ctes.insert(lowerCase(token.text));
      const bool isKeyword =
          takesBareTable(token) || endsFromClause(token) || token.isAnyOf({"from", "lateral"});
      if (expectsTable_ && token.canBeName() && !isKeyword) {
        mention(i);
      } else {
        step(i);
      }
    }
    return std::move(found_);
  }

 private:
  /// The clause that the text between two brackets has come to.
  enum class Clause : uint8_t { Other, Select, From, Arguments };

  const Token& at(size_t i) const { return i < tokens_.size() ? tokens_[i] : nothing_; }

  void step(size_t i) {
    const Token& token = tokens_[i];
    const Token& before = at(i - 1);
    const bool expected = std::exchange(expectsTable_, false);
    Clause& clause = clauses_.back();
    found_.readsUnnamedColumns |=
        token.isAnyOf({"columns", "natural", "#", "pivot", "unpivot"}) ||
        (token.is("*") && before.isAnyOf({"select", "distinct", "all", ",", ".", ")"}));

    if (token.isAnyOf({"(", "[", "{"})) {
      const bool hasOwnFrom = before.isAnyOf({"extract", "substring", "trim", "overlay"});
      expectsTable_ = expected;
      clauses_.push_back(expected ? Clause::From : hasOwnFrom ? Clause::Arguments : Clause::Other);
    } else if (token.isAnyOf({")", "]", "}"})) {
      if (clauses_.size() > 1) clauses_.pop_back();
    } else if (token.is("from")) {
      const bool compares = before.is("distinct") && at(i - 2).isAnyOf({"is", "not"});
      if (compares || clause == Clause::Arguments) return;
      found_.readsUnnamedColumns |= clause != Clause::Select;
      clause = Clause::From;
      expectsTable_ = true;
    } else if (token.is("select")) {
      clause = Clause::Select;
    } else if (endsFromClause(token)) {
      const bool endsQuery = token.isAnyOf({"union", "except", "intersect"});
      if (endsQuery || (clause == Clause::From && !at(i + 1).is("ordinality")))
        clause = Clause::Other;
    } else if (token.isAnyOf({"join", "lateral"})) {
      expectsTable_ = true;
    } else if (token.isAnyOf({",", "using"})) {
      expectsTable_ = token.is(",") ? clause == Clause::From : !at(i + 1).isAnyOf({"(", "sample"});
    } else if (takesBareTable(token) || (i == 0 && token.isAnyOf({"copy", "desc"}))) {
      expectsTable_ = i == 0 || before.isAnyOf({"(", "as", "analyze", "union", "all"}) ||
                      (before.is(")") && !at(i + 1).is("("));
      if (expectsTable_) clause = Clause::Other;
    }
  }

  void mention(size_t i) {
    if (at(i + 1).is(":")) {  // As in FROM alias: 'a.parquet'.
      mention(i + 2, tokens_[i].text);
    } else {
      mention(i, "");
    }
    expectsTable_ = false;
  }

  void mention(size_t i, std::string alias) {
    if (!at(i).canBeName()) return;
    const Token& before = at(i - 1);
    TableMention table{.firstToken = i,
                       .alias = std::move(alias),
                       .followsFrom = !takesBareTable(before) && !before.isAnyOf({"copy", "desc"}),
                       .namesResult = std::ranges::count(clauses_, Clause::Select) > 0};
    for (;; i += 2) {
      const Token& part = tokens_[i];
      const std::string_view written = sql_.substr(part.begin, part.end - part.begin);
      table.name.emplace_back(part.kind == Token::Kind::Word ? written : part.text);
      if (!at(i + 1).is(".") || !at(i + 2).canBeName()) break;
    }
    if (at(i + 1).is("(") && tokens_[i].kind != Token::Kind::String) {
      table.open = i + 1;
      i = closingParenthesis(tokens_, table.open);
      if (i == tokens_.size()) return;
    }
    table.lastToken = i++;
    table.takesQuery = !before.is("table") && !at(i).is("at") && !at(i + 1).is("ordinality");

    const bool hasAs = at(i).is("as");
    if (hasAs || mayBeAlias(at(i))) {
      i += hasAs ? 1 : 0;
      table.alias = at(i).text;
      const size_t close = at(i + 1).is("(") ? closingParenthesis(tokens_, i + 1) : i;
      for (i += 2; i < close; i += 2) table.columnAliases.push_back(lowerCase(tokens_[i].text));
    }
    found_.readsUnnamedColumns |= !table.followsFrom || !table.columnAliases.empty();
    found_.tables.push_back(std::move(table));
  }

  std::string_view sql_;
  const Tokens& tokens_;
  const Token nothing_{Token::Kind::Unterminated, 0, 0, ""};
  std::vector<Clause> clauses_{Clause::Other};
  bool expectsTable_ = false;
  TableMentions found_;
};

}  // namespace

TableMentions findTableMentions(std::string_view sql, const Tokens& tokens) {
  return MentionFinder(sql, tokens).run();
}

std::string TableMention::path() const { return join(name, ".", std::identity()); }

std::string aliasOf(const TableMention& table) {
  if (!table.alias.empty()) return table.alias;
  std::string path = table.path();
  const bool isFile = lowerCase(withoutQuery(path)).ends_with(".parquet") ||
                      (table.name.size() == 1 && isJsonPath(path));
  if (table.open != 0 || !isFile) return table.name.back();
  if (path.find_first_of("*?[") != std::string::npos) return path;  // In a URL too.
  const size_t begin = path.find_first_not_of('.', path.rfind('/') + 1);
  return path.substr(begin, path.find('.', begin) - begin);
}

std::string replaceTables(std::string_view sql, const Tokens& tokens, const TableMentions& mentions,
                          FunctionRef<std::string(const TableMention&)> replacement) {
  std::string text;
  size_t copied = 0;
  for (const TableMention& table : mentions.tables) {
    const size_t begin = tokens[table.firstToken].begin;
    std::string other = replacement(table);
    if (other.empty() || begin < copied) continue;
    if (table.alias.empty()) other += " AS " + quoteName(aliasOf(table));
    text += concat(sql.substr(copied, begin - copied), ' ',
                   table.followsFrom ? other : concat("(FROM ", other, ')'), ' ');
    copied = tokens[table.lastToken].end;
  }
  return text.empty() ? "" : text.append(sql.substr(copied));
}

}  // namespace kiln
