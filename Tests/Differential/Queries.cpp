#include "Tests/Differential/Queries.h"

#include <algorithm>

#include "Shared/Text.h"
#include "Tests/Differential/Expressions.h"
#include "Tests/Differential/Tables.h"

namespace kiln::differential {
namespace {

constexpr double kAnyRows = 1e18;
constexpr double kMostJoinedRows = 40'000;
constexpr double kMostPairs = 300'000;
constexpr double kMostRowsShown = 10'000;

/// A FROM clause or a query.
struct Rows {
  Sql sql;
  Scope scope;
};

/// What the user of a query needs of it.
struct Demand {
  int depth = 0;            ///< Of the queries that it may hold.
  std::vector<Sort> sorts;  ///< Of its columns, if that matters.
  bool isOutermost = false;
};

Scope together(const Scope& a, const Scope& b) {
  Scope both{a.columns, {}, a.rows * b.rows};
  both.columns.insert(both.columns.end(), b.columns.begin(), b.columns.end());
  return both;
}

class QueryWriter {
 public:
  QueryWriter(Case& target, Random shape, Random constants, bool mayBeAnalytic)
      : case_(target),
        random_(shape),
        constants_(constants),
        mayBeAnalytic_(mayBeAnalytic),
        writer_(random_, constants_, mayBeAnalytic) {}

  void write() {
    const int choice = random_.between(0, 99);
    case_.query = choice < 12 && !mayBeAnalytic_ ? scanInOrder() : statement();
    case_.query.sort = Sort::Query;
    // DuckDB's filter reorders rows where it tells nested values apart.
    if (case_.query.str().find("DISTINCT FROM") != std::string::npos) case_.keepsOrder = false;
    case_.isAnalytic = case_.isAnalytic || writer_.usedAnalytic();
  }

 private:
  std::string newName(char letter) { return concat(letter, names_++); }
  Sql words(std::string_view pattern) { return writer_.expand(pattern, {}, 0); }

  bool analytic(int percent) {
    const bool chosen = mayBeAnalytic_ && random_.percent(percent);
    case_.isAnalytic = case_.isAnalytic || chosen;
    return chosen;
  }

  // FROM

  Rows aliased(Sql source, Scope scope) {
    const std::string alias = newName('r');
    for (Attribute& column : scope.columns) {
      column.name = concat(alias, '.', column.name);
      column.repeats = std::min(column.repeats, scope.rows);
    }
    for (std::string& key : scope.uniqueKey) key = concat(alias, '.', key);
    return {sequence(std::move(source), " " + alias), std::move(scope)};
  }

  Rows table(double mostRows) {
    const TableRecipe* table = &random_.pick(case_.tables);
    while (table != &case_.tables.back() && table->endRow > mostRows) ++table;
    return aliased(table->name,
                   {table->columns, {table->columns[0].name}, static_cast<double>(table->endRow)});
  }

  Rows recursion() {
    const Rows start = table(300);
    const Rows step = table(300);
    const std::string name = newName('w');
    const auto over = [&](const Rows& rows, const std::string& pattern) {
      return writer_.expand(pattern, rows.scope, 0);
    };
    return aliased(
        sequence(
            concat("(WITH RECURSIVE ", name, "(n, t, d) AS (SELECT "),
            over(start, "{Small}::BIGINT, {Text}, 0 FROM "), start.sql,
            over(step, " UNION{? ALL} SELECT {Small}::BIGINT, {t|concat(t, {Text})}, d + 1 FROM " +
                           name + " JOIN "),
            step.sql,
            over(step, concat(" ON n = ", step.scope.uniqueKey[0],
                              " WHERE d < {#1|2|5}{? AND {Bool}}) FROM ", name, ')'))),
        {{{"n", Sort::Small}, {"t", Sort::Text}, {"d", Sort::Small}}, {}, 6 * start.scope.rows});
  }

  /// By UNNEST, PIVOT, UNPIVOT or a sample of all.
  Rows reshaped() {
    const Rows input = table(kMostRowsShown / 4);
    constexpr std::pair<const char*, const char*> kShapes[] = {
        {"(SELECT {Small} AS k, unnest({Ints}) AS n, unnest({Texts}) AS t FROM ", ")"},
        {"(SELECT {Small} AS k, unnest({Pairs}, recursive := true) FROM ", ")"},
        {"(PIVOT (SELECT {Small} AS k, {Small} % 3 AS p, {Small} AS v FROM ",
         ") ON p IN (0 AS n, 1 AS m) USING {min|max}(v) GROUP BY k)"},
        {"(FROM (SELECT {Small} AS k, {Small}::BIGINT AS p, {Small}::BIGINT AS v FROM ",
         ") UNPIVOT {?INCLUDE NULLS }(n FOR t IN (p, v)))"},
        {"(SELECT {Small} AS k, {Small} AS n, {Text} AS t FROM ",
         " USING SAMPLE {100 PERCENT (bernoulli)|20000 ROWS})"}};
    const auto& [head, tail] = random_.pick(kShapes);
    const bool pivots = std::string_view(head).starts_with("(PIVOT");
    return aliased(sequence(writer_.expand(head, input.scope, 0), input.sql, words(tail)),
                   {{{"k", Sort::Small},
                     {"n", Sort::Small},
                     pivots ? Attribute{"m", Sort::Small} : Attribute{"t", Sort::Text}},
                    {},
                    8 * input.scope.rows});
  }

  Rows source(int depth) {
    if (!shared_.empty() && random_.percent(60)) {
      const Rows& named = random_.pick(shared_);
      return aliased(named.sql, named.scope);
    }
    if (analytic(4)) {
      return aliased(words("{(FROM range({few}, {positive}, {#1|3}) v(n))|"
                           "(FROM (VALUES ({few}), ({positive}), (NULL), ({few})) v(n))}"),
                     {{{"n", Sort::Small}}, {}, 1003});
    }
    if (analytic(4)) return recursion();
    if (analytic(6)) return reshaped();
    if (depth <= 0 || random_.percent(70)) return table(kAnyRows);
    Rows inner = query({depth - 1});
    return aliased(sequence("(", inner.sql, ")"), inner.scope);
  }

  /// Columns that can be compared, by preference with values in common. Null if none is found.
  std::pair<const Attribute*, const Attribute*> keyPair(const Scope& left, const Scope& right) {
    const bool wantsDomain = random_.percent(85);
    for (int attempt = 0; attempt < 80; ++attempt) {
      const Attribute& a = random_.pick(left.columns);
      const Attribute& b = random_.pick(right.columns);
      if (a.domain >= 0 && a.domain == b.domain) return {&a, &b};
      if (wantsDomain && attempt < 60) continue;
      if (a.sort < Sort::Other && (isA(a.sort, b.sort) || isA(b.sort, a.sort))) return {&a, &b};
    }
    return {};
  }

  /// A condition, and the most rows of the other side that match a left row and a right row.
  struct Matching {
    Sql condition = listWith(" AND ");
    double perLeft = 0;
    double perRight = 0;
  };

  Matching match(const Scope& left, const Scope& right) {
    Matching matching{.perLeft = right.rows, .perRight = left.rows};
    const Scope both = together(left, right);
    const bool isSmall = both.rows <= kMostJoinedRows;
    for (int keys = isSmall && random_.percent(15) ? 0 : random_.pick({1, 1, 1, 2}); keys > 0;
         --keys) {
      const auto [a, b] = keyPair(left, right);
      if (a == nullptr) continue;
      if (isSmall && random_.percent(20)) {
        matching.condition << sequence(a->name, words(" {IS NOT DISTINCT FROM|{compares}} "),
                                       b->name);
        continue;
      }
      const bool isShifted = a->sort == Sort::Small && random_.percent(10);
      matching.condition << concat(a->name, isShifted ? "::INTEGER + 1 = " : " = ", b->name);
      matching.perLeft = std::min(matching.perLeft, b->repeats);
      matching.perRight = std::min(matching.perRight, a->repeats);
    }
    if (matching.condition.parts.empty() || random_.percent(25)) {
      matching.condition << writer_.expression(Sort::Bool, both, 1);
    }
    return matching;
  }

  /// False if the join might give too many rows.
  bool tryJoin(Rows& left, const Rows& right) {
    Scope& scope = left.scope;
    const Matching matching = match(scope, right.scope);
    const double rows =
        std::min(scope.rows * matching.perLeft, right.scope.rows * matching.perRight);
    if (rows > std::max({kMostJoinedRows, 2 * scope.rows, 2 * right.scope.rows})) return false;

    const std::string kind =
        random_.pick({"", "", "", "", "LEFT ", "LEFT ", "RIGHT ", "FULL ", "SEMI ", "ANTI "});
    left.sql << optionally(concat("\n  ", kind, "JOIN "), right.sql, " ON ", matching.condition);
    if (kind == "SEMI " || kind == "ANTI ") return true;
    for (Attribute& column : scope.columns) column.repeats *= std::max(1.0, matching.perLeft);
    addColumns(scope, right.scope, matching.perRight);
    scope.rows = kind.empty() ? rows : std::max({rows, scope.rows, right.scope.rows});
    return true;
  }

  static void addColumns(Scope& scope, const Scope& added, double repeats) {
    for (Attribute column : added.columns) {
      column.repeats *= std::max(1.0, repeats);
      scope.columns.push_back(std::move(column));
    }
    if (added.uniqueKey.empty()) scope.uniqueKey.clear();
    if (scope.uniqueKey.empty()) return;
    scope.uniqueKey.insert(scope.uniqueKey.end(), added.uniqueKey.begin(), added.uniqueKey.end());
  }

  /// On the right table's unique column, so that one row is nearest. DuckDB errs on a NULL there.
  void joinAsOf(Rows& left) {
    const Attribute* moment = writer_.column(Sort::Int, left.scope);
    if (moment == nullptr) return;
    const Rows right = table(kMostRowsShown);
    Sql condition = sequence(words(concat("coalesce(", moment->name, ", 5) {>=|>|<=|<} ")),
                             right.scope.uniqueKey[0]);
    if (const auto [a, b] = keyPair(left.scope, right.scope); a != nullptr && random_.percent(70)) {
      condition << optionally(concat(" AND ", a->name, " = ", b->name));
    }
    left.sql << optionally(words("\n  ASOF {?LEFT }JOIN "), right.sql, " ON ", condition);
    addColumns(left.scope, right.scope, left.scope.rows);
  }

  void joinElements(Rows& left) {
    constexpr double kElements = 8;
    const Sort sort = random_.pick({Sort::Small, Sort::Text, Sort::Pair});
    const char* call = sort == Sort::Small  ? "{unnest({Ints})|range({Small}::BIGINT % 4)}"
                       : sort == Sort::Text ? "unnest({Texts})"
                                            : "unnest({Pairs})";
    const Rows right =
        aliased(sequence(writer_.expand(call, left.scope, 0), " WITH ORDINALITY"),
                {{{"v", sort}, {"n", Sort::Small}}, {"n"}, left.scope.rows * kElements});
    left.sql << optionally(words("\n  {?LEFT }JOIN "), right.sql, "(v, n) ON true");
    for (Attribute& column : left.scope.columns) column.repeats *= kElements;
    addColumns(left.scope, right.scope, 1);
    left.scope.rows *= kElements;
  }

  Rows from(int depth) {
    Rows rows = source(depth);
    rows.sql = sequence(rows.sql);
    for (int joins = random_.pick({0, 0, 0, 0, 1, 1, 1, 2, 3}); joins > 0; --joins) {
      if (analytic(15)) {
        joinAsOf(rows);
        continue;
      }
      if (rows.scope.rows <= kMostRowsShown && analytic(25)) {
        joinElements(rows);
        continue;
      }
      for (int attempt = 0; attempt < 4 && !tryJoin(rows, source(depth - attempt));) ++attempt;
      --depth;
    }
    return rows;
  }

  // Subqueries

  Sql subquery(Sort sort, const Scope& outer) {
    Rows inner = table(random_.percent(70) ? kMostPairs / (outer.rows + 1) : kAnyRows);
    if (inner.scope.rows <= kMostRowsShown && random_.percent(15)) {
      inner.sql = sequence(inner.sql);
      tryJoin(inner, table(300));
    }
    Sql where = listWith(" AND ");
    bool isCorrelated = false;
    if (random_.percent(65)) {
      const Matching matching = match(outer, inner.scope);
      isCorrelated = outer.rows * matching.perLeft <= kMostPairs;
      if (isCorrelated) where << matching.condition;
    }
    if (random_.percent(10) && inner.scope.rows <= kMostRowsShown) {
      where << subquery(Sort::Bool, inner.scope);
    }
    if (where.parts.empty() || random_.percent(30)) {
      where << writer_.expression(Sort::Bool, inner.scope, 1);
    }
    const Sql body = sequence(" FROM ", inner.sql, optionally(" WHERE ", where), ")");

    const int choice = sort == Sort::Bool ? random_.between(0, 99) : 100;
    if (choice < 35) return sequence(words("({?NOT }EXISTS (SELECT 1"), body, ")");
    const auto [a, b] = keyPair(outer, inner.scope);
    if (choice < 80 && a != nullptr) {
      const bool mayOrder = outer.rows * inner.scope.rows <= kMostPairs && choice >= 68;
      return sequence("(" + a->name, words(mayOrder ? " {<|>=|<>|=} {ANY|ALL}" : " {?NOT }IN"),
                      " (SELECT " + b->name, body, ")");
    }
    // An aggregate of outer columns alone would belong to the outer query.
    const Attribute* value = writer_.column(sort == Sort::Bool ? Sort::Small : sort, inner.scope);
    if (value == nullptr) return writer_.expression(sort, outer, 0);
    if (sort == Sort::Bool) {
      return sequence("(", writer_.expression(Sort::Small, outer, 0),
                      words(" {compares} (SELECT {avg|sum|count|min|max}("), value->name, ")", body,
                      ")");
    }
    const bool mayAdd = isA(Sort::Int, sort) && value->sort == Sort::Small;
    return sequence(words(mayAdd ? "(SELECT {sum|count}(" : "(SELECT {min|max}("), value->name, ")",
                    body);
  }

  Scope withSubqueries(const Scope& scope, int percent) {
    Scope result = scope;
    if (random_.percent(percent) && subqueries_ < 2) {
      result.subquery = [this, scope](Sort sort) {
        return ++subqueries_ <= 3 ? subquery(sort, scope) : writer_.expression(sort, scope, 0);
      };
    }
    return result;
  }

  Sql where(const Scope& scope, int subqueryPercent) {
    if (random_.percent(35)) return {};
    const Scope tested = withSubqueries(scope, subqueryPercent);
    Sql conditions = listWith(" AND ");
    for (int i = random_.pick({1, 1, 1, 2}); i > 0; --i) {
      conditions << writer_.expression(Sort::Bool, tested, random_.between(0, 2));
    }
    return optionally("\n  WHERE ", conditions);
  }

  // SELECT

  struct SelectList {
    Sql sql = listWith(", ");
    Scope scope;
  };

  void add(SelectList& list, Sql value, Attribute column) {
    column.name = newName('x');
    list.sql << sequence(std::move(value), " AS " + column.name);
    list.scope.columns.push_back(std::move(column));
  }

  void addItem(SelectList& list, Sort sort, const Scope& scope, int plainPercent) {
    const Attribute* column = writer_.column(sort, scope);
    if (column != nullptr && random_.percent(plainPercent)) {
      add(list, column->name, *column);
    } else {
      const bool overColumns = scope.leaves == Scope::Leaves::Columns;
      const int depth = overColumns ? random_.between(1, 2) : random_.pick({0, 0, 0, 1});
      add(list, writer_.expression(sort, scope, depth), {.sort = sort});
    }
  }

  std::vector<Sort> sortsFor(const Demand& demand, const Scope& scope, bool mayBeApproximate) {
    if (!demand.sorts.empty()) return demand.sorts;
    std::vector<Sort> sorts;
    for (int i = random_.between(1, 4); i > 0; --i) {
      const bool approximate = mayBeApproximate && demand.isOutermost && random_.percent(12);
      sorts.push_back(approximate ? Sort::Approx : writer_.keySort(scope));
    }
    return sorts;
  }

  Rows project(const Demand& demand, const Rows& input) {
    const bool isDistinct = random_.percent(15);
    const Scope scope = withSubqueries(input.scope, 15);
    SelectList list{.scope = {.rows = input.scope.rows}};
    for (const Sort sort : sortsFor(demand, scope, !isDistinct)) addItem(list, sort, scope, 55);
    return {sequence("SELECT ", isDistinct ? optionally("DISTINCT ") : Sql(), list.sql, "\n  FROM ",
                     input.sql, where(input.scope, 35)),
            list.scope};
  }

  Rows distinctOn(const Demand& demand, const Rows& input) {
    SelectList list{.scope = {.rows = input.scope.rows}};
    for (const Sort sort : sortsFor(demand, input.scope, false))
      addItem(list, sort, input.scope, 70);
    return {sequence("FROM (SELECT DISTINCT ON (" + random_.pick(input.scope.columns).name + ") ",
                     list.sql, "\n  FROM ", input.sql, where(input.scope, 10),
                     writer_.expand("\n  {total})", input.scope, 0)),
            list.scope};
  }

  Rows window(const Demand& demand, const Rows& input) {
    Scope windows = input.scope;
    windows.leaves = Scope::Leaves::Windows;
    SelectList list{.scope = {.rows = input.scope.rows}};
    if (demand.sorts.empty()) addItem(list, Sort::Int, input.scope, 100);
    for (const Sort sort : sortsFor(demand, input.scope, true)) {
      addItem(list, sort, windows, list.sql.parts.size() < 2 ? 0 : 50);
    }
    Sql sql = sequence("SELECT ", list.sql, "\n  FROM ", input.sql, where(input.scope, 10));
    if (random_.percent(25)) {
      sql << optionally(
          "\n  QUALIFY ",
          writer_.expand(
              input.scope.uniqueKey.empty() || random_.percent(40)
                  ? "{rank|dense_rank}() OVER ({partition}{order}) {<=|<|=|>} {#1|2|3|10}"
                  : "row_number() OVER ({partition}{total}) {<=|<|=} {#1|2|3|10}",
              input.scope, 0));
    }
    return {sql, list.scope};
  }

  /// Adds the keys to `list`, and returns the GROUP BY clause.
  Sql groupingSets(SelectList& list, const Scope& scope) {
    std::vector<std::string> keys;
    for (int i = random_.between(1, 3); i > 0; --i) {
      Attribute key = random_.pick(scope.columns);
      keys.push_back(key.name);
      key.repeats = kAnyRows;
      add(list, key.name, key);
    }
    const std::string all = join(keys, ", ", std::identity());
    if (random_.percent(60)) add(list, concat("grouping(", all, ')'), {.sort = Sort::Small});
    list.scope.rows = scope.rows * 8 + 1;
    return words(concat("\n  GROUP BY {ROLLUP (", all, ")|CUBE (", all, ")|", keys[0], ", ROLLUP (",
                        all, ")|GROUPING SETS ((", all, "), (", keys.back(), "){?, ()}{?, (",
                        keys[0], ")})}"));
  }

  Rows group(const Demand& demand, const Rows& input) {
    Scope aggregates = input.scope;
    aggregates.leaves = Scope::Leaves::Aggregates;
    SelectList list{.scope = {.rows = input.scope.rows + 1}};
    Sql grouping = "\n  GROUP BY ALL";
    if (!demand.sorts.empty()) {
      for (const Sort sort : demand.sorts) {
        addItem(list, sort, random_.percent(50) ? aggregates : input.scope, 0);
      }
    } else {
      if (analytic(35)) {
        grouping = groupingSets(list, input.scope);
      } else {
        const int keys = random_.pick({0, 1, 1, 1, 2, 2, 3});
        for (int i = 0; i < keys; ++i) addItem(list, writer_.keySort(input.scope), input.scope, 75);
        if (keys == 0) list.scope.rows = 1;
        if (keys == 1) list.scope.columns[0].repeats = 1;
      }
      for (const Sort sort : sortsFor(demand, input.scope, true))
        addItem(list, sort, aggregates, 0);
    }
    Sql sql =
        sequence("SELECT ", list.sql, "\n  FROM ", input.sql, where(input.scope, 30), grouping);
    if (random_.percent(15)) {
      sql << optionally(
          writer_.expand("\n  HAVING {count(*) {>|<=} {#1|2|5}|{Bool}}", aggregates, 1));
    }
    return {sql, list.scope};
  }

  Rows select(const Demand& demand) {
    const Rows input = from(demand.depth);
    const bool isLarge = input.scope.rows > kMostRowsShown;
    if (input.scope.rows <= 2 * kMostJoinedRows && analytic(45)) return window(demand, input);
    if (!input.scope.uniqueKey.empty() && analytic(12)) return distinctOn(demand, input);
    return random_.percent(isLarge ? 75 : 45) ? group(demand, input) : project(demand, input);
  }

  Rows setOperation(Demand demand) {
    demand.isOutermost = false;
    if (demand.sorts.empty()) {
      const Scope scope = table(kAnyRows).scope;
      for (int i = random_.between(1, 3); i > 0; --i) {
        demand.sorts.push_back(writer_.commonSort(scope));
      }
    }
    Rows left = query({demand.depth - 1, demand.sorts});
    const Rows right = query({demand.depth - 1, demand.sorts});
    const Sql operation = words(analytic(70) ? "{INTERSECT|EXCEPT}{? ALL}"
                                             : "{UNION ALL|UNION ALL|UNION|INTERSECT|EXCEPT}");
    left.sql = sequence("(", left.sql, ")\n", operation, " (", right.sql, ")");
    left.scope.rows += right.scope.rows;
    for (size_t i = 0; i < demand.sorts.size(); ++i) {
      Attribute& column = left.scope.columns[i];
      column = {column.name, demand.sorts[i]};
    }
    return left;
  }

  Sql limit() {
    return writer_.expand(" LIMIT {#0|1|1|2|3|5|10|10|33|100|1025}{||| OFFSET {#1|2|5|64|1000}}",
                          {}, 0);
  }

  Rows query(const Demand& demand) {
    const bool isSetOperation = demand.depth > 0 && random_.percent(mayBeAnalytic_ ? 18 : 12);
    Rows rows = isSetOperation ? setOperation(demand) : select(demand);
    if (!demand.isOutermost && random_.percent(12)) {
      rows.sql << optionally(words("\n  ORDER BY ALL{direction}"), limit());
      rows.scope.rows = std::min(rows.scope.rows, 1025.0);
    }
    rows.sql.sort = Sort::Query;
    return rows;
  }

  Sql statement() {
    Sql with;
    if (random_.percent(10)) {
      const Rows inner = query({0});
      const std::string name = newName('w');
      with = optionally("WITH " + name, words(" AS {?MATERIALIZED }("), inner.sql, ")\n");
      shared_.push_back({name, inner.scope});
    }
    const Rows rows = query({.depth = random_.pick({0, 1, 1, 2}), .isOutermost = true});
    Sql keys = listWith(", ");
    for (int i = random_.between(1, 3); i > 0; --i) {
      const Attribute& key = random_.pick(rows.scope.columns);
      if (key.sort != Sort::Approx) keys << sequence(key.name, words("{direction}"));
    }
    Sql sql = sequence(with, rows.sql);
    if (!keys.parts.empty() && random_.percent(35)) {
      sql << optionally("\nORDER BY ", keys, random_.percent(55) ? optionally(limit()) : Sql());
    }
    return sql;
  }

  /// Only here, and without a LIMIT, is it certain for which rows an expression is worked out.
  Sql scanInOrder() {
    case_.keepsOrder = true;
    const Rows input = table(random_.percent(90) ? kMostRowsShown : kAnyRows);
    SelectList list;
    for (const Sort sort : sortsFor({.isOutermost = true}, input.scope, true)) {
      addItem(list, sort, input.scope, 20);
    }
    const bool mayFail = random_.percent(40);
    if (mayFail) add(list, writer_.failing(input.scope), {});
    return sequence("SELECT ", list.sql, "\n  FROM ", input.sql, where(input.scope, 0),
                    !mayFail && random_.percent(50) ? optionally(limit()) : Sql());
  }

  Case& case_;
  Random random_;
  Random constants_;
  bool mayBeAnalytic_;
  ExpressionWriter writer_;
  std::vector<Rows> shared_;  ///< Those of WITH.
  int names_ = 0;
  int subqueries_ = 0;
};

}  // namespace

Case generateCase(const CaseNumber& number, int analyticPercent) {
  const Random root(number.seed);
  Case result = generateTables(root.branch(0));
  Random shape = root.branch(1 + number.query);
  const bool mayBeAnalytic = shape.percent(analyticPercent);
  QueryWriter(result, shape, shape.branch(number.variant), mayBeAnalytic).write();
  return result;
}

}  // namespace kiln::differential
