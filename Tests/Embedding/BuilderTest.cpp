#include <map>

#include "QueryEngine/Plan/TypeNames.h"
#include "QueryEngine/Plan/TypeSignature.h"
#include "Shared/Text.h"
#include "Tests/Embedding/Oracle.h"
#include "kiln/Functions.h"

namespace kiln {
namespace {

using namespace dsl;

class BuilderTest : public OracleFixture {
 protected:
  using Cases = std::vector<std::pair<Expression, std::string>>;

  void expectValues(const Cases& cases, bool aggregates = false) const {
    std::vector<Expression> values;
    std::string sql = aggregates ? "SELECT kind" : "SELECT id";
    for (const auto& [value, text] : cases) {
      values.push_back(value);
      sql += ", " + text;
    }
    if (aggregates) {
      expectSame(items().groupBy({kind}, values), sql + " FROM items GROUP BY kind");
    } else {
      values.insert(values.begin(), id);
      expectSame(items().select(values), sql + " FROM items");
    }
  }

  const Expression id = col("id");
  const Expression kind = col("kind");
  const Expression tiny = col("tiny");
  const Expression price = col("price");
  const Expression rate = col("rate");
  const Expression weight = col("weight");
  const Expression shipped = col("shipped");
  const Expression label = col("label");
};

TEST_P(BuilderTest, ArithmeticHasDuckDbsTypes) {
  expectValues({{tiny + 1, "tiny + 1"},
                {tiny * 1000, "tiny * 1000"},
                {tiny * int64_t{2}, "tiny * 2::BIGINT"},
                {kind - col("natural_"), "kind - natural_"},
                {id / kind, "id / kind"},
                {id % kind, "id % kind"},
                {call("//", {id, 3}), "id // 3"},
                {-price, "-price"},
                {price * (1 - rate), "price * (1 - rate)"},
                {price + rate, "price + rate"},
                {price * id, "price * id"},
                {price - decimal("0.005"), "price - 0.005"},
                {price % 7, "price % 7"},
                {price / 4, "price / 4"},
                {price * 0.5, "price * 0.5::DOUBLE"},
                {col("light") * kind, "light * kind"},
                {col("light") / 2, "light / 2"},
                {col("light") + weight, "light + weight"},
                {id + nullptr, "id + NULL"}});
}

TEST_P(BuilderTest, ComparisonsAndForms) {
  expectValues({{price > 100, "price > 100"},
                {rate == decimal("0.05"), "rate = 0.05"},
                {tiny < 1000, "tiny < 1000"},
                {shipped.between("1996-01-01", date("1997-01-01")),
                 "shipped BETWEEN '1996-01-01' AND DATE '1997-01-01'"},
                {shipped < col("seen"), "shipped < seen"},
                {kind.in({1, 2, nullptr}), "kind IN (1, 2, NULL)"},
                {kind.in({}), "false"},
                {label.like("%w%") || !col("flag"), "label LIKE '%w%' OR NOT flag"},
                {label != "zwölf" && kind.isNull(), "label <> 'zwölf' AND kind IS NULL"},
                {kind.isNotDistinctFrom(nullptr), "kind IS NOT DISTINCT FROM NULL"},
                {ifElse(id < 5, price, ifElse(id < 9, rate, 0)),
                 "CASE WHEN id < 5 THEN price WHEN id < 9 THEN rate ELSE 0 END"},
                {call("coalesce", {kind, id}), "coalesce(kind, id)"},
                {call("greatest", {kind, weight}), "greatest(kind, weight)"},
                {price.cast("int"), "price::INT"},
                {Expression(2.5).cast("BIGINT"), "2.5::DOUBLE::BIGINT"}});
}

TEST_P(BuilderTest, FunctionsGetImplicitCasts) {
  expectValues(
      {{call("sqrt", {id}), "sqrt(id)"},
       {call("round", {price, 1}), "round(price, 1)"},
       {call("floor", {price}), "floor(price)"},
       {call("floor", {id}), "floor(id)"},
       {call("abs", {tiny}), "abs(tiny)"},
       {call("year", {shipped}), "year(shipped)"},
       {call("date_trunc", {"month", col("seen")}), "date_trunc('month', seen)"},
       {shipped + 3, "shipped + 3"},
       {col("seen").cast("TIMESTAMP_NS") + interval(1, 0), "seen::TIMESTAMP_NS + INTERVAL 1 MONTH"},
       {kind + shipped, "kind + shipped"},
       {shipped - date("1995-03-01"), "shipped - DATE '1995-03-01'"},
       {shipped - interval(1, -2), "shipped - INTERVAL '1 month -2 days'"},
       {col("seen") - timestamp(0), "seen - TIMESTAMP '1970-01-01'"},
       {call("substring", {label, 2, kind}), "substring(label, 2, kind)"},
       {call("concat", {label, "-", label}), "concat(label, '-', label)"}});
}

TEST_P(BuilderTest, Aggregates) {
  expectValues({{count(), "count(*)"},
                {count(label).distinct(), "count(DISTINCT label)"},
                {sum(tiny), "sum(tiny)"},
                {sum(price).where(col("flag")), "sum(price) FILTER (flag)"},
                {sum(col("light")), "sum(light)"},
                {avg(id), "avg(id)"},
                {min(label), "min(label)"},
                {max(shipped), "max(shipped)"},
                {aggregate("median", {shipped}), "median(shipped)"},
                {aggregate("median", {tiny}), "median(tiny)"},
                {aggregate("quantile_cont", {price, decimal("0.5")}), "quantile_cont(price, 0.5)"},
                {aggregate("arg_max", {label, id}), "arg_max(label, id)"},
                {sum(id) / count() + kind, "sum(id) / count(*) + kind"},
                {call("round", {aggregate("var_pop", {id}), 3}), "round(var_pop(id), 3)"}},
               true);
  expectSame(items().filter(false).groupBy({}, {count(), sum(id)}),
             "SELECT count(*), sum(id) FROM items WHERE false");
}

TEST_P(BuilderTest, Joins) {
  const Expression on = col("kinds.kind") == col("items.kind") && (id < 30 || col("name") == "b");
  for (const auto& [type, word] : {std::pair{JoinType::Inner, "INNER"},
                                   {JoinType::Left, "LEFT"},
                                   {JoinType::Right, "RIGHT"},
                                   {JoinType::Full, "FULL"},
                                   {JoinType::Semi, "SEMI"},
                                   {JoinType::Anti, "ANTI"}}) {
    const bool both = type < JoinType::Semi;
    expectSame(items().join(kinds(), on, type).select({id, both ? col("name") : label}),
               std::string("SELECT id, ") + (both ? "name" : "label") + " FROM items " + word +
                   " JOIN kinds ON kinds.kind = items.kind AND (id < 30 OR name = 'b')");
  }
  const QueryPlan counted = kinds().groupBy({kind}, {count().as("n")});
  expectSame(counted.as("a").join(counted.as("b"), col("a.kind").isNotDistinctFrom(col("b.kind"))),
             "WITH c AS (SELECT kind, count(*) FROM kinds GROUP BY kind) "
             "FROM c a JOIN c b ON a.kind IS NOT DISTINCT FROM b.kind");
}

TEST_P(BuilderTest, OrderLimitAndUnion) {
  expectSame(items()
                 .extend({(id % 4).as("rest")})
                 .orderBy({kind.descending().nullsFirst(), col("rest"), id})
                 .limit(9, 2)
                 .select({id, col("rest")}),
             "SELECT id, id % 4 AS rest FROM items ORDER BY kind DESC NULLS FIRST, rest, id "
             "LIMIT 9 OFFSET 2");
  expectSame(items().select({kind, label}).unionAll(kinds()),
             "SELECT kind, label FROM items UNION ALL FROM kinds");
}

TEST_P(BuilderTest, OrderedAndWholeGroupAggregates) {
  expectValues(
      {{median(price).where(id > 3), "median(price) FILTER (id > 3)"},
       {median(tiny % 3).distinct(), "median(DISTINCT tiny % 3)"},
       {aggregate("mode", {id / 20 > 0}), "mode(id / 20 > 0)"},
       {aggregate("string_agg", {label, "+"}).orderBy({id.descending()}),
        "string_agg(label, '+' order by id DESC)"},
       {aggregate("list", {label}).distinct().orderBy({label.nullsFirst()}),
        "list(DISTINCT label order by label NULLS FIRST)"},
       {aggregate("first", {id}).orderBy({label, id.descending()}),
        "first(id order by label, id DESC)"},
       {aggregate("last", {label}).orderBy({-id}).where(id > 9),
        "last(label order by -id) FILTER (id > 9)"},
       {sum(id).orderBy({label}), "sum(id order by label)"},
       {aggregate("quantile_disc", {id, listOf({decimal("0.25"), decimal("0.75")})}),
        "quantile_disc(id, [0.25, 0.75])"},
       {aggregate("quantile_cont", {id, listOf({0.5})}), "quantile_cont(id, [0.5])"},
       {aggregate("mad", {id}), "mad(id)"},
       {aggregate("histogram", {label}), "histogram(label)"},
       {aggregate("histogram", {id, listOf({10, 20})}), "histogram(id, [10, 20])"},
       {aggregate("max", {id, 2}), "max(id, 2)"},
       {aggregate("arg_min", {price, id, 2}), "arg_min(price, id, 2)"},
       {aggregate("product", {kind}), "product(kind)"},
       {aggregate("approx_count_distinct", {label}), "approx_count_distinct(label)"},
       {call("round", {aggregate("skewness", {id * id}), 6}), "round(skewness(id * id), 6)"},
       {call("round", {aggregate("corr", {id, rate}), 6}), "round(corr(id, rate), 6)"}},
      true);
}

TEST_P(BuilderTest, Windows) {
  const Expression::Over ordered{.partitionBy = {kind}, .orderBy = {id.descending()}};
  const auto frame = [&](FrameUnit unit, const Expression& key, FrameEdge start, FrameEdge end) {
    return Expression::Over{.orderBy = {key}, .unit = unit, .start = start, .end = end};
  };
  Expression::Over others = frame(FrameUnit::Groups, kind, preceding(1), currentRow());
  others.exclude = FrameExclusion::Ties;
  const std::string w = " OVER (PARTITION BY kind order by id DESC)";
  expectValues(
      {{rowNumber().over(ordered), "row_number()" + w},
       {windowFunction("dense_rank").over({.orderBy = {label}}) + 1,
        "dense_rank() OVER (order by label) + 1"},
       {windowFunction("ntile", {3}).over(ordered), "ntile(3)" + w},
       {windowFunction("lag", {price, 2, 0}).over(ordered), "lag(price, 2, 0)" + w},
       {windowFunction("lead", {label}).ignoreNulls().over(ordered),
        "lead(label IGNORE NULLS)" + w},
       {windowFunction("nth_value", {label, 2}).over(ordered), "nth_value(label, 2)" + w},
       {sum(price).where(col("flag")).over(ordered), "sum(price) FILTER (flag)" + w},
       {count(label).distinct().over(ordered), "count(DISTINCT label)" + w},
       {median(id).over({.partitionBy = {kind}}), "median(id) OVER (PARTITION BY kind)"},
       {aggregate("list", {id}).orderBy({-id}).over({.partitionBy = {kind}}),
        "list(id order by -id) OVER (PARTITION BY kind)"},
       {max(rate).over(frame(FrameUnit::Rows, id, preceding(2), following(id % 3))),
        "max(rate) OVER (order by id ROWS BETWEEN 2 PRECEDING AND id % 3 FOLLOWING)"},
       {count().over(frame(FrameUnit::Range, tiny.descending(), preceding(120), following(1))),
        "count(*) OVER (order by tiny::INT DESC RANGE BETWEEN 120 PRECEDING AND 1 FOLLOWING)"},
       {sum(id).over(frame(FrameUnit::Range, shipped, preceding(interval(3, 0)), unbounded())),
        "sum(id) OVER (order by shipped RANGE BETWEEN INTERVAL 3 MONTH PRECEDING AND UNBOUNDED "
        "FOLLOWING)"},
       {sum(id).over(others),
        "sum(id) OVER (order by kind GROUPS BETWEEN 1 PRECEDING AND CURRENT ROW EXCLUDE TIES)"}});
  expectSame(items().filter(rowNumber().over(ordered) <= 2).select({id}),
             "SELECT id FROM items QUALIFY row_number()" + w + " <= 2");
  expectSame(items().groupBy({kind}, {sum(sum(id)).over({.orderBy = {kind}})}),
             "SELECT kind, sum(sum(id)) OVER (order by kind) FROM items GROUP BY kind");
}

TEST_P(BuilderTest, GroupingSets) {
  const std::vector values{sum(price), count(label).distinct(), grouping({label, kind})};
  const std::string sql =
      "SELECT kind, label, sum(price), count(DISTINCT label), grouping(label, kind) FROM items "
      "GROUP BY ";
  expectSame(items().groupBy({kind, label}, values, rollup(2)), sql + "ROLLUP (kind, label)");
  expectSame(items().groupBy({kind, label}, values, cube(2)), sql + "CUBE (kind, label)");
  expectSame(items().groupBy({kind, label}, values, {{0}, {1}, {1}}),
             sql + "GROUPING SETS (kind, label, label)");
  expectSame(items().groupBy({kind}, {avg(id)}, rollup(1)),
             "SELECT kind, avg(id) FROM items GROUP BY ROLLUP (kind)");
}

TEST_P(BuilderTest, JoinsThatStandForSubqueries) {
  const Expression same = col("kinds.kind") == col("items.kind");
  const std::string matches = "(FROM items WHERE items.kind = kinds.kind)";
  expectSame(items().join(kinds(), same, JoinType::RightSemi),
             "FROM kinds WHERE EXISTS " + matches);
  expectSame(items().join(kinds(), same, JoinType::RightAnti),
             "FROM kinds WHERE NOT EXISTS " + matches);
  expectSame(kinds().markJoin(items(), "m", same), "SELECT *, EXISTS " + matches + " FROM kinds");
  expectSame(kinds().markJoin(items(), "m", true, same),
             "SELECT *, kind IN (SELECT kind FROM items) FROM kinds");
  expectSame(
      items().markJoin(kinds(), "m", same, col("name") > label).select({id, col("m")}),
      "SELECT id, label < ANY (SELECT name FROM kinds WHERE items.kind = kinds.kind) FROM items");
  expectSame(
      items().filter(kind != 1).join(kinds(), same, JoinType::Single).select({id, col("name")}),
      "SELECT id, (SELECT name FROM kinds WHERE items.kind = kinds.kind) FROM items WHERE kind <> "
      "1");
  EXPECT_ERROR(run(items().join(kinds(), same, JoinType::Single)), ExecutionError, "one row");
}

TEST_P(BuilderTest, AsofJoins) {
  const QueryPlan thirds = items().filter(id % 3 == 0).as("b");
  const Expression on =
      col("a.kind") == col("b.kind") && col("b.shipped") < col("a.seen") - interval(290, 0);
  for (const auto& [type, word] : {std::pair{JoinType::Inner, ""}, {JoinType::Left, "LEFT"}}) {
    expectSame(items().as("a").asofJoin(thirds, on, type).select({col("a.id"), col("b.id")}),
               std::string("SELECT a.id, b.id FROM items a ASOF ") + word +
                   " JOIN (FROM items WHERE id % 3 = 0) b ON a.kind = b.kind AND b.shipped < "
                   "a.seen - INTERVAL 290 MONTH");
  }
  EXPECT_ERROR(items().as("a").asofJoin(thirds, col("a.id") == col("b.id")), InputError,
               "one inequality");
}

TEST_P(BuilderTest, SetsAndDistinct) {
  const QueryPlan left = items().select({kind});
  const QueryPlan right = kinds().select({kind});
  for (const auto& [plan, word] : {std::pair{left.unionDistinct(right), "UNION"},
                                   {left.intersect(right), "INTERSECT"},
                                   {left.intersectAll(right), "INTERSECT ALL"},
                                   {left.except(right), "EXCEPT"},
                                   {left.exceptAll(right), "EXCEPT ALL"}}) {
    expectSame(plan, std::string("SELECT kind FROM items ") + word + " SELECT kind FROM kinds");
  }
  expectSame(items().select({kind, label}).distinct(), "SELECT DISTINCT kind, label FROM items");
  expectSame(items().distinctOn({kind}, {id.descending()}).select({id}).orderBy({id}).offset(2),
             "SELECT id FROM (SELECT DISTINCT ON (kind) id FROM items order by id DESC) ORDER BY "
             "id OFFSET 2");
}

TEST_P(BuilderTest, RowsWithoutATable) {
  expectSame(QueryPlan::values({{"a", "DATE"}, {"b", "DECIMAL(4,1)"}},
                               {{"2024-02-29", 1}, {nullptr, 2.5}}),
             "FROM (VALUES (DATE '2024-02-29', 1::DECIMAL(4,1)), (NULL, 2.5))");
  expectSame(QueryPlan::values({{"a", "INTEGER"}}, {}), "SELECT 1 WHERE false");
  expectSame(QueryPlan::series("i", 10, 4, -3), "FROM range(10, 0, -3)");
}

TEST_P(BuilderTest, NestedValues) {
  const Expression x = col("x");
  const Expression numbers = listOf({id, kind, 7});
  const Expression pair = structOf({id, label.as("text")});
  const Expression map = call("map", {listOf({"a", "b"}), listOf({id, kind})});
  expectValues(
      {{numbers, "[id, kind, 7]"},
       {numbers[2], "[id, kind, 7][2]"},
       {pair, "{id: id, text: label}"},
       {call("row", {id, listOf({label})})[2], "[label]"},
       {pair["text"], "label"},
       {map["b"], "kind::BIGINT"},
       {call("map_keys", {map}), "['a', 'b']"},
       {call("list_concat", {listOf({kind}), listOf({}), col("nested")}),
        "list_concat([kind], nested)"},
       {call("list_contains", {listOf({kind}), id}), "list_contains([kind], id)"},
       {call("list_sort", {numbers, "DESC"}), "list_sort([id, kind, 7], 'DESC')"},
       {call("list_aggr", {numbers, "sum"}), "list_sum([id, kind, 7])"},
       {call("string_split", {label, "w"})[1], "string_split(label, 'w')[1]"},
       {call("flatten", {listOf({numbers, col("nested")})}), "flatten([[id, kind, 7], nested])"},
       {call("list_transform", {numbers, lambda({"x", "i"}, x * col("i") + weight)}),
        "list_transform([id, kind, 7], lambda x, i: x * i + weight)"},
       {call("list_filter", {numbers, lambda({"id"}, id > 5)}),
        "list_filter([id, kind, 7], lambda x: x > 5)"},
       {call("list_reduce", {numbers, 100, lambda({"sum", "x"}, col("sum") - x)}),
        "list_reduce([id, kind, 7], lambda s, x: s - x, 100)"},
       {call("from_json", {"[1, 2]", R"(["INTEGER"])"}, "INTEGER[]"), "[1, 2]"},
       {numbers == listOf({0, 0, 7}), "[id, kind, 7] = [0, 0, 7]"}});
  expectSame(items()
                 .unnest({numbers.as("n"), col("nested")})
                 .select({id, col("n"), col("unnest(nested)")}),
             "SELECT id, unnest([id, kind, 7]), unnest(nested) FROM items");
}

/// Each row of the table of functions, with an argument of the first type that it names.
TEST_P(BuilderTest, EveryFunctionHasDuckDbsType) {
  if (onGpu()) GTEST_SKIP() << "It runs nothing";
  const std::map<std::string_view, std::string> examples{{"any", "BIGINT"},
                                                         {"flat", "BIGINT"},
                                                         {"number", "DECIMAL(9,2)"},
                                                         {"integer", "INTEGER"},
                                                         {"float", "DOUBLE"},
                                                         {"timestamp", "TIMESTAMP"},
                                                         {"DECIMAL", "DECIMAL(9,2)"},
                                                         {"LIST", "DOUBLE[]"},
                                                         {"MAP", "MAP(BIGINT, VARCHAR)"},
                                                         {"STRUCT", "STRUCT(a DATE)"},
                                                         {"nested", "DATE[]"}};
  size_t compared = 0;
  for (const auto& [name, kind, signature] : listFunctions()) {
    std::vector<ColumnDescription> columns;
    std::vector<Expression> args;
    const TypeSignature parsed(signature);
    for (const TypeSignature::Choices& choices : parsed.parameters) {
      const std::string_view word = splitText(choices.text, "|")[0];
      const std::string type = choices.isSame()          ? columns[0].type
                               : examples.contains(word) ? examples.at(word)
                                                         : std::string(word);
      args.push_back(col(columns.emplace_back(concat('c', columns.size()), type).name));
    }
    const std::string text = concat(
        quoteName(name), '(', join(columns, ", ", [](const auto& each) { return each.name; }), ')');
    columns.push_back({"other", "INTEGER"});
    std::vector<std::string> expected;
    try {
      fromDuckDb(concat("SELECT ", text, kind == "window" ? " OVER ()" : "", " FROM (SELECT ",
                        join(columns, ", ",
                             [](const auto& each) {
                               return concat("NULL::", each.type, " AS ", each.name);
                             }),
                        ") LIMIT 0"),
                 &expected);
    } catch (const Error&) {
      continue;  // It is only in plans, or needs a constant or a lambda.
    }
    SCOPED_TRACE(concat(name, ": ", signature));
    const Expression value =
        kind == "scalar"
            ? call(name, args)
            : (kind == "window" ? windowFunction(name, args) : aggregate(name, args)).over({});
    if (name == "error") continue;
    try {
      EXPECT_EQ(
          parseType(QueryPlan::scan("t", columns).select({value}).columns()[0].type).shownName(),
          expected[0]);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
    ++compared;
  }
  EXPECT_GT(compared, 300);
}

TEST_P(BuilderTest, Recursion) {
  const Expression n = col("n");
  const QueryPlan one = QueryPlan::values({{"n", "INTEGER"}}, {{1}});
  expectSame(one.recurse([&](const QueryPlan& last) {
    return last.filter(n < 50).select({n * int64_t{3}});
  }),
             "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n * 3 FROM r WHERE n < 50) FROM r");
  const QueryPlan cycle = one.recurseDistinct([&](const QueryPlan& last) {
    return last.join(items(), n == id).select({(id * 3 + 1) % 20});
  });
  const std::string sql =
      "WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT (id * 3 + 1) % 20 FROM r JOIN items ON n = "
      "id) FROM r";
  expectSame(cycle, sql);
  expectSame(cycle.unionAll(cycle), sql + " UNION ALL FROM r");
  expectSame(one.recurse([&](const QueryPlan& last) {
    const QueryPlan next = last.filter(n < 4).groupBy({(n + 1).as("n")}, {}).shared();
    return next.unionAll(next);
  }),
             "SELECT unnest([1, 2, 2, 3, 3, 4, 4])");
}

TEST_P(BuilderTest, SharedRowsAreWorkedOutOnce) {
  const Expression chance = call("random", {});
  const QueryPlan drawn =
      QueryPlan::series("i", 0, 1000).extend({chance.as("a"), chance.as("b")}).shared();
  EXPECT_THAT(run(drawn.except(drawn.filter(col("a") == col("b")))), testing::IsEmpty());
  EXPECT_THAT(run(drawn.groupBy({}, {count(col("a")).distinct()})), testing::ElementsAre("1000"));
  QueryPlan doubled = QueryPlan::series("i", 0, 1);
  for (int i = 0; i < 12; ++i) doubled = doubled.unionAll(doubled).shared();
  EXPECT_THAT(run(doubled.groupBy({}, {count()})), testing::ElementsAre("4096"));
}

TEST_P(BuilderTest, EachExpressionChoosesErrorOrNull) {
  expectValues({{label.cast("INTEGER").orNull(), "TRY_CAST(label AS INTEGER)"},
                {(tiny * 10).orNull(), "TRY(tiny * 10)"}});
  EXPECT_ERROR(run(items().select({label.cast("INTEGER").orNull(), tiny * 10})), ExecutionError,
               "Overflow");
}

TEST_P(BuilderTest, ColumnsAreNamed) {
  EXPECT_THAT(items().groupBy({col("items.kind")}, {sum(id), count().as("n")}).columns(),
              testing::ElementsAre(ColumnDescription{"kind", "INTEGER"},
                                   ColumnDescription{"sum(id)", "HUGEINT"},
                                   ColumnDescription{"n", "BIGINT"}));
}

TEST_P(BuilderTest, MistakesNameTheStepAndTheColumn) {
  EXPECT_ERROR(items().filter(col("idd") > 1), InputError, "filter: there is no column \"idd\"");
  EXPECT_ERROR(items().filter(id), InputError, "id is BIGINT, not BOOLEAN");
  EXPECT_ERROR(items().select({label + id}), InputError, "its arguments are (label, id)");
  EXPECT_ERROR(items().join(kinds(), kind == 1), InputError, "items.kind or kinds.kind");
  EXPECT_ERROR(items().select({sum(id)}), InputError, "the aggregate sum cannot stand here");
  EXPECT_ERROR(items().groupBy({kind}, {sum(sum(id))}), InputError, "cannot stand here");
  EXPECT_ERROR(items().groupBy({kind}, {id}), InputError, "outside an aggregate");
  EXPECT_ERROR(items().select({}), InputError, "no output column");
  EXPECT_ERROR(items().unionAll(kinds()), InputError, "13 columns, and the other 2");
  EXPECT_ERROR(items().select({call("soundex", {label})}), UnsupportedError, "soundex");
  EXPECT_ERROR(items().select({param(0, "INT"), param(0, "DATE")}), InputError, "INTEGER and DATE");
  EXPECT_ERROR(QueryPlan::scan("t", {{"x", "BIGNIT"}}), InputError, "column \"x\"");
  EXPECT_ERROR(date("2023-02-29"), InputError, "is no date");
  EXPECT_ERROR(decimal("1e3"), InputError, "is no DECIMAL");
  EXPECT_ERROR(Expression("\xff"), InputError, "UTF-8");
  EXPECT_ERROR(items().select({rowNumber()}), InputError, "row_number needs over()");
  EXPECT_ERROR(items().select({sum(rowNumber().over({})).over({})}), InputError,
               "cannot stand here");
  EXPECT_ERROR(items().select({sum(id).over({.start = preceding(1)})}), InputError,
               "one order key");
  EXPECT_ERROR(items().groupBy({kind}, {}, {{1}}), InputError, "has key 1 of 1");
  EXPECT_ERROR(items().groupBy({kind}, {grouping({id})}), InputError, "no column \"id\"");
  EXPECT_ERROR(cube(8), InputError, "at most 7 keys");
  EXPECT_ERROR(items().unnest({id}), InputError, "id is BIGINT, not a list");
  EXPECT_ERROR(items().select({structOf({id + 1})}), InputError, "needs a name");
  EXPECT_ERROR(items().select({structOf({id})["di"]}), InputError, "no such member");
  EXPECT_ERROR(items().select({call("abs", {lambda({"x"}, 1)})}), InputError, "a lambda cannot");
  EXPECT_ERROR(kinds().recurse([&](const QueryPlan& last) { return last.select({kind}); }),
               InputError, "2 columns, and a round 1");
  EXPECT_ERROR(id.distinct(), InputError, "needs an aggregate");
}

TEST_P(BuilderTest, SizeIsBounded) {
  const auto repeat = [](auto value, int times, const auto& step) {
    for (int i = 0; i < times; ++i) value = step(value);
    return value;
  };
  const auto deeper = [](const Expression& value) { return value + 1; };
  EXPECT_THAT(run(items().filter(id == 0).select({repeat(id, 290, deeper)})),
              testing::ElementsAre("290"));
  EXPECT_ERROR(repeat(id, 300, deeper), InputError, "300 levels");
  EXPECT_ERROR(repeat(id, 40, [](const Expression& x) { return x + x; }), InputError, "terms");
  EXPECT_ERROR(repeat(kinds(), 300, [](const QueryPlan& p) { return p.limit(1); }), InputError,
               "300 levels");
  EXPECT_ERROR(repeat(kinds(), 20, [](const QueryPlan& p) { return p.unionAll(p); }), InputError,
               "2000 operators");
}

ON_BOTH_TARGETS(BuilderTest);

}  // namespace
}  // namespace kiln
