#include "Tests/Embedding/Oracle.h"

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
  expectValues({{call("sqrt", {id}), "sqrt(id)"},
                {call("round", {price, 1}), "round(price, 1)"},
                {call("floor", {price}), "floor(price)"},
                {call("floor", {id}), "floor(id)"},
                {call("abs", {tiny}), "abs(tiny)"},
                {call("year", {shipped}), "year(shipped)"},
                {call("date_trunc", {"month", col("seen")}), "date_trunc('month', seen)"},
                {shipped + 3, "shipped + 3"},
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
