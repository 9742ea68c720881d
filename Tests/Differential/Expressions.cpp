#include "Tests/Differential/Expressions.h"

#include <algorithm>
#include <array>
#include <utility>

#include "Shared/Text.h"

namespace kiln::differential {
namespace {

/// In the order of `Sort`.
constexpr std::string_view kSortNames[] = {"Bool",  "Small", "Int",  "Huge", "Money",     "Decimal",
                                           "Tame",  "Real",  "Text", "Date", "Timestamp", "Zoned",
                                           "Uuid",  "Blob",  "Json", "Ints", "Texts",     "Pair",
                                           "Pairs", "Map",   "Other"};

/// DuckDB's TRY throws an exception for each row that fails.
constexpr double kMostRowsForTry = 600;

/// Whether some operand is computed for only some of the rows. DuckDB 1.5.1 misplaces the values
/// of a TRY there, or crashes.
bool selectsRows(const Rule& rule) {
  const std::string_view pattern = rule.pattern;
  return rule.result == Sort::Bool ||
         std::ranges::any_of(
             std::array{"CASE", "coalesce", "nullif", "lambda", "array_to_string"},
             [&](const char* word) { return pattern.find(word) != std::string_view::npos; });
}

/// The position of the first `wanted` outside braces, or the end.
size_t findOutsideBraces(std::string_view text, char wanted) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (depth == 0 && text[i] == wanted) return i;
    depth += text[i] == '{' ? 1 : text[i] == '}' ? -1 : 0;
  }
  return text.size();
}

std::vector<std::string_view> alternativesIn(std::string_view text) {
  std::vector<std::string_view> alternatives;
  for (;;) {
    const size_t end = findOutsideBraces(text, '|');
    alternatives.push_back(text.substr(0, end));
    if (end == text.size()) return alternatives;
    text.remove_prefix(end + 1);
  }
}

/// A sign must not meet another, nor a cast that binds tighter.
std::string enclosedIfSigned(std::string_view constant) {
  return constant.starts_with('-') && constant.size() > 1 ? concat('(', constant, ')')
                                                          : std::string(constant);
}

}  // namespace

Sql ExpressionWriter::expression(Sort sort, const Scope& scope, int depth) {
  const bool overColumns = scope.leaves == Scope::Leaves::Columns;
  if (scope.subquery && sort < Sort::Other && shape_.percent(sort == Sort::Bool ? 35 : 10)) {
    return ofSort(sort, scope.subquery(sort));
  }
  if (sort == Sort::Bool && overColumns && shape_.percent(depth > 0 ? 40 : 85)) {
    return ofSort(sort, columnTest(scope));
  }
  std::optional<Sql> sql;
  if (depth <= 0 || shape_.percent(sort == Sort::Bool ? 5 : 30)) {
    if (depth > 0 || shape_.percent(85)) sql = leaf(sort, scope);
    if (!sql && (depth < 0 || shape_.percent(50))) sql = apply(RuleSet::Constants, sort, scope, 0);
  }
  if (!sql && mayBeAnalytic_ && shape_.percent(20)) {
    sql = apply(RuleSet::AnalyticScalars, sort, scope, depth - 1);
  }
  const bool mayTry = overColumns && !onSomeRows_ && sort != Sort::Bool;
  if (!sql && mayTry && scope.rows <= kMostRowsForTry && shape_.percent(12)) {
    Scope plain = scope;
    plain.subquery = nullptr;
    sql = apply(RuleSet::Failing, sort, plain, depth - 1);
    if (sql) sql = sequence("TRY(", *sql, ")");
  }
  if (!sql) sql = apply(RuleSet::Scalars, sort, scope, depth - 1);
  return ofSort(sort, std::move(*sql));
}

Sql ExpressionWriter::failing(const Scope& scope) {
  return expand(shape_.pick(rulesOf(RuleSet::Failing)).pattern, scope, 0);
}

std::optional<Sql> ExpressionWriter::apply(RuleSet set, Sort sort, const Scope& scope, int depth) {
  std::vector<Rule> fitting;
  for (const Rule& rule : rulesOf(set)) {
    if (rule.result == sort) fitting.push_back(rule);  // Twice as likely as a narrower one.
    if (isA(rule.result, sort) || (rule.result == Sort::Same && sort < Sort::Other)) {
      fitting.push_back(rule);
    }
  }
  if (fitting.empty()) return std::nullopt;
  usedAnalytic_ = usedAnalytic_ || set >= RuleSet::AnalyticScalars;
  const Rule rule = shape_.pick(fitting);
  const bool outer = std::exchange(onSomeRows_, onSomeRows_ || selectsRows(rule));
  Sql sql =
      expand(rule.pattern, scope, depth, rule.result == Sort::Same ? sort : commonSort(scope));
  onSomeRows_ = outer;
  return sql;
}

std::optional<Sql> ExpressionWriter::leaf(Sort sort, const Scope& scope) {
  if (scope.leaves == Scope::Leaves::Columns) {
    const Attribute* found = column(sort, scope);
    return found != nullptr ? std::optional<Sql>(found->name) : std::nullopt;
  }
  const Scope rows{scope.columns, scope.uniqueKey, scope.rows};
  const bool ordered = !scope.uniqueKey.empty() && shape_.percent(50);
  const int depth = shape_.pick({0, 0, 0, 1});
  std::optional<Sql> sql;
  if (scope.leaves == Scope::Leaves::Windows) {
    return apply(ordered ? RuleSet::OrderedWindows : RuleSet::Windows, sort, rows, 0);
  }
  if (mayBeAnalytic_ && shape_.percent(50)) {
    sql = apply(ordered ? RuleSet::OrderedAggregates : RuleSet::AnalyticAggregates, sort, rows, 0);
  }
  return sql ? sql : apply(RuleSet::Aggregates, sort, rows, depth);
}

const Attribute* ExpressionWriter::column(Sort sort, const Scope& scope) {
  std::vector<const Attribute*> fitting;
  for (const Attribute& column : scope.columns) {
    if (isA(column.sort, sort)) fitting.push_back(&column);
  }
  return fitting.empty() ? nullptr : shape_.pick(fitting);
}

/// Compares a column with constants near its values.
Sql ExpressionWriter::columnTest(const Scope& scope) {
  const Attribute& column = shape_.pick(scope.columns);
  const auto constant = [&]() -> Sql {
    if (column.samples.empty()) return *apply(RuleSet::Constants, column.sort, scope, 0);
    return enclosedIfSigned(constants_.pick(column.samples));
  };
  Sql test = sequence("(", column.name);
  const int choice = shape_.between(0, 99);
  if (choice < 8 || (column.samples.empty() && column.sort >= Sort::Other)) {
    test << expand(" IS {NOT |NOT |}NULL", scope, 0);
  } else if (choice < 70) {
    test << expand(" {=|<>|<|<=|>|>=|<=|>=|IS DISTINCT FROM} ", scope, 0) << constant();
  } else if (choice < 82) {
    const Sql a = constant();
    const Sql b = constant();
    test << expand(" {?NOT }BETWEEN ", scope, 0) << sequence("least(", a, ", ", b, ")")
         << sequence(" AND greatest(", a, ", ", b, ")");
  } else {
    Sql list = listWith(", ");
    for (int i = shape_.pick({1, 2, 3, 5, 9, 14}); i > 0; --i) list << constant();
    if (shape_.percent(10)) list << "NULL";
    test << expand(" {?NOT }IN (", scope, 0) << list << ")";
  }
  return test << ")";
}

Sort ExpressionWriter::keySort(const Scope& scope) {
  const Sort sort = shape_.pick(scope.columns).sort;
  if (sort != Sort::Approx && shape_.percent(85)) return sort;
  return static_cast<Sort>(shape_.below(static_cast<int>(Sort::Other)));
}

Sort ExpressionWriter::commonSort(const Scope& scope) {
  const Sort sort = keySort(scope);
  return sort == Sort::Other ? Sort::Int : sort;
}

Sql ExpressionWriter::expand(std::string_view pattern, const Scope& scope, int depth, Sort same) {
  Sql sql;
  while (!pattern.empty()) {
    const size_t open = std::min(pattern.find('{'), pattern.size());
    if (open > 0) sql << std::string(pattern.substr(0, open));
    if (open == pattern.size()) break;
    pattern.remove_prefix(open + 1);
    const size_t close = findOutsideBraces(pattern, '}');
    sql << placeholder(pattern.substr(0, close), scope, depth, same);
    pattern.remove_prefix(close + 1);
  }
  return sql;
}

Sql ExpressionWriter::placeholder(std::string_view name, const Scope& scope, int depth, Sort same) {
  if (name.starts_with('?')) {
    return shape_.percent(50) ? optionally(expand(name.substr(1), scope, depth, same)) : Sql();
  }
  if (name.starts_with('#'))
    return enclosedIfSigned(constants_.pick(alternativesIn(name.substr(1))));
  if (name == "Same") return expression(same, scope, depth);
  if (name == "Key") return expression(keySort(scope), scope, depth);
  if (name == "unique") return join(scope.uniqueKey, ", ", std::identity());
  if (name == "rowNumber") {
    std::string number = "0::HUGEINT";
    for (const std::string& key : scope.uniqueKey) {
      number = concat('(', number, " * 1000000 + coalesce(", key, ", -1))");
    }
    return scope.uniqueKey.size() == 1 ? scope.uniqueKey[0] : number;
  }
  if (const auto* sort = std::ranges::find(kSortNames, name); sort != std::end(kSortNames)) {
    return expression(static_cast<Sort>(sort - kSortNames), scope, depth);
  }
  for (const Phrase& phrase : phrases()) {
    if (phrase.name == name) return expand(phrase.pattern, scope, depth, same);
  }
  const std::vector<std::string_view> alternatives = alternativesIn(name);
  Sql chosen = expand(shape_.pick(alternatives), scope, depth, same);
  chosen.isOptional = alternatives[0].empty();
  return chosen;
}

}  // namespace kiln::differential
