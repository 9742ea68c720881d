#include <cmath>

#include "QueryEngine/Plan/PlanJson.h"
#include "QueryEngine/Sql/Frontend.h"
#include "Shared/Text.h"
#include "Tests/Embedding/Oracle.h"

namespace kiln {
namespace {

constexpr std::string_view kPlan = R"({
  "version": 1,
  "tables": [{"name": "items", "columns": [{"name": "id", "type": "BIGINT"}]}],
  "columns": [{"name": "id", "type": "BIGINT"}, {"name": "n", "type": "BIGINT"}],
  "root": {"op": "Aggregate", "functions": [{"column": 1, "name": "count_star"}], "inputs": [
    {"op": "Filter",
     "conditions": [{"call": "<", "type": "BOOLEAN", "args": [{"column": 0}, {"literal": 7, "type": "BIGINT"}]}],
     "inputs": [{"op": "Scan", "table": 0, "columns": [{"field": 0, "column": 0}]}]}]},
  "outputs": [{"name": "n", "column": 1}]})";

QueryPlan edited(std::string_view from, std::string_view to) {
  std::string json(kPlan);
  return QueryPlan::fromJson(json.replace(json.find(from), from.size(), to));
}

class JsonTest : public OracleFixture {};

TEST_P(JsonTest, APlanWrittenByHandRuns) {
  items();
  EXPECT_THAT(run(QueryPlan::fromJson(kPlan)), testing::ElementsAre("7"));
  const QueryPlan joined =
      kinds().join(QueryPlan::fromJson(kPlan), dsl::col("kind") > dsl::col("n"));
  EXPECT_THAT(run(joined), testing::ElementsAre("9|d|7"));
}

TEST_P(JsonTest, EveryOperatorOfSqlSurvives) {
  Frontend frontend("", 1);
  const StopToken stop;
  for (const char* sql : {
           "WITH c AS MATERIALIZED (FROM range(9) r(i) WHERE i % 2 = 0) FROM c a, c b WHERE a.i < "
           "b.i",
           "SELECT i, i IN (SELECT j * 2 FROM range(3) s(j)), (SELECT max(j) FROM range(9) s(j) "
           "WHERE j < i) FROM range(6) r(i)",
           "FROM (VALUES (1, 'a'), (NULL, 'b')) v(x, y) UNION ALL SELECT 3, 'c'",
           "SELECT i % 3, sum(DISTINCT i) FILTER (i > 1) FROM range(9) r(i) GROUP BY 1 ORDER BY 2 "
           "DESC LIMIT 2 OFFSET 1",
           "SELECT i, sum(i) OVER (PARTITION BY i % 2 ORDER BY i DESC ROWS BETWEEN 2 PRECEDING AND "
           "1 FOLLOWING EXCLUDE TIES), lag(i IGNORE NULLS) OVER (ORDER BY i) FROM range(9) r(i)",
           "FROM range(9) a(i) ASOF LEFT JOIN range(2, 9, 3) b(j) ON i >= j",
       }) {
    SCOPED_TRACE(sql);
    const std::string json = planToJson(frontend.bind(Statement(sql), stop).plan, {});
    const QueryPlan plan = QueryPlan::fromJson(json);
    EXPECT_EQ(plan.toJson(), json);
    // As the right side of a step, all its columns and shared nodes get other numbers.
    expectSame(plan.unionAll(plan), std::string("FROM ((") + sql + ") UNION ALL (" + sql + "))");
  }
}

/// An operator that defines column 1, of `type`, from column 0: the BIGINTs 100, 101 and 102.
QueryPlan declaring(std::string_view type, std::string_view members,
                    std::string_view first = "100") {
  return QueryPlan::fromJson(concat(
      R"({"version": 1, "tables": [], "outputs": [{"name": "x", "column": 1}],)",
      R"("columns": [{"name": "n", "type": "BIGINT"}, {"name": "x", "type": ")", type, R"("}],)",
      R"("root": {"inputs": [{"op": "Series", "column": 0, "step": 1, "count": 3, "start": ")",
      first, R"("}], )", members, "}}"));
}

TEST_P(JsonTest, AnAggregateOfTooNarrowATypeFailsOnOverflow) {
  for (const auto& [op, name, value] : {std::tuple{"Aggregate", "sum", "303"},
                                        {"Aggregate", "max", "102"},
                                        {"Aggregate", "first", "100"},
                                        {"Aggregate", "mode", "100"},
                                        {"Aggregate", "avg", "101"},
                                        {"Window", "sum", "303"},
                                        {"Window", "first_value", "100"}}) {
    const std::string members =
        concat(R"("op": ")", op, R"(", "functions": [{"column": 1, "name": ")", name,
               R"(", "args": [{"column": 0}]}])");
    SCOPED_TRACE(members);
    EXPECT_THAT(run(declaring("DECIMAL(3,0)", members)), testing::Contains(value));
    EXPECT_ERROR(run(declaring("DECIMAL(2,0)", members)), ExecutionError, "out of range");
    EXPECT_ERROR(run(declaring("INTEGER", members, "5000000000")), ExecutionError, "INTEGER");
  }
}

TEST_P(JsonTest, AnExpressionOfTooNarrowATypeFailsOnOverflow) {
  const std::string_view n = R"({"column": 0})";
  const std::string_view d =
      R"j({"call": "cast", "type": "DECIMAL(9,0)", "args": [{"column": 0}]})j";
  const std::string_view large = R"j({"literal": 500, "type": "DECIMAL(9,0)"})j";
  const std::string_view yes = R"({"literal": true, "type": "BOOLEAN"})";
  for (const auto& [name, args, value] : {std::tuple{"+", concat(n, ',', n), "200"},
                                          {"*", concat(d, ',', d), "10000"},
                                          {"%", concat(d, ',', large), "100"},
                                          {"abs", concat(d), "100"},
                                          {"floor", concat(d), "100"},
                                          {"greatest", concat(d, ',', large), "500"},
                                          {"coalesce", concat(n, ',', n), "100"},
                                          {"case", concat(yes, ',', d, ',', large), "100"}}) {
    SCOPED_TRACE(name);
    const auto plan = [&](std::string_view type) {
      return declaring(
          type, concat(R"("op": "Compute", "definitions": [{"column": 1, "value": {"call": ")",
                       name, R"(", "type": ")", type, R"(", "args": [)", args, "]}}]"));
    };
    EXPECT_THAT(run(plan("DECIMAL(5,0)")), testing::Contains(value));
    EXPECT_THROW(run(plan("DECIMAL(2,0)")), ExecutionError);
  }
}

ON_BOTH_TARGETS(JsonTest);

TEST(PlanJson, LiteralsKeepTheirBits) {
  for (const ExprPtr& value :
       {literal(kInt128Min, TypeId::Int128), literal(kInt128Max, TypeId::Int128),
        literal(Int128{(1LL << 53) + 1}, TypeId::Int64), literal(Int128{-5}, Type::decimal(38, 10)),
        literal(Int128{1}, Type::enumeration({"", "it's, (b)"})),
        literal(Int128{1}, TypeId::Boolean), literal(-0.0, TypeId::Double),
        literal(4.9406564584124654e-324, TypeId::Double), literal(0.1 + 0.2, TypeId::Double),
        literal(std::nan(""), TypeId::Double), literal(-HUGE_VAL, TypeId::Float),
        literal(std::string("\0\"ö", 4), TypeId::Varchar), literal({}, Type::other("VARIANT")),
        literal(std::string("\0\xFF", 2), TypeId::Blob),
        literal(std::string("\2a\0", 3), Type::list(TypeId::Varchar))}) {
    Plan plan;
    plan.outputs = {{"x", plan.addColumn("x", value->type)}};
    plan.root = makeNode(Values{{0}, {{value}}});
    const std::string json = planToJson(plan, {});
    EXPECT_TRUE(sameExpr(*planFromJson(json).plan.root->as<Values>()->rows[0][0], *value)) << json;
  }
}

TEST(PlanJson, AnOtherTypeThatKilnHasIsThatType) {
  const PlanDocument read =
      planFromJson(R"({"version": 1, "columns": [{"name": "x", "type": {"other": "BLOB[]"}}],
      "root": {"op": "Values", "columns": [0], "rows": []}, "outputs": [{"name": "x", "column": 0}]})");
  EXPECT_EQ(read.plan.columns[0].type, Type::list(TypeId::Blob));
}

TEST(PlanJson, ErrorsNameTheNode) {
  EXPECT_ERROR(QueryPlan::fromJson("{"), InputError, "not JSON");
  EXPECT_ERROR(QueryPlan::fromJson("[]"), InputError, "the plan must be an object");
  EXPECT_ERROR(edited("1,", "2,"), UnsupportedError, "version 2");
  EXPECT_ERROR(edited("Filter", "Sieve"), InputError,
               "root.inputs[0] (in Aggregate) has the unknown operator");
  EXPECT_ERROR(edited("\"table\": 0", "\"table\": 0, \"hint\": 1"), InputError,
               "root.inputs[0].inputs[0] (in Scan) has the unknown member \"hint\"");
  EXPECT_ERROR(edited("\"table\": 0,", ""), InputError, "lacks the member \"table\"");
  EXPECT_ERROR(edited("\"table\": 0", "\"table\": -1"), InputError,
               "table (in Scan) must be an integer");
  EXPECT_ERROR(edited("\"table\": 0", "\"table\": 1"), InputError, "Scan reads table 1");
  EXPECT_ERROR(edited("\"field\": 0", "\"field\": 4"), InputError, "table \"items\" lacks");
  EXPECT_ERROR(edited("BIGINT", "DATE"), InputError, "column \"id\" of table \"items\"");
  EXPECT_ERROR(edited("{\"column\": 0}", "{\"column\": 9}"), InputError,
               "(in Filter) names column #9");
  EXPECT_ERROR(edited("{\"column\": 0}", "{\"column\": 1}"), InputError,
               "Filter uses column \"n\"");
  EXPECT_ERROR(edited("7", "\"9223372036854775808\""), InputError, "literal (in Filter) must be");
  EXPECT_ERROR(edited("\"<\"", "\"and\""), InputError, "Filter passes \"and\" a BIGINT");
  EXPECT_ERROR(edited("\"n\", \"type\": \"BIGINT\"", "\"n\", \"type\": \"VARCHAR\""), InputError,
               "column \"n\" for VARCHAR");
}

TEST(PlanJson, NestingIsBounded) {
  const auto nested = [](std::string_view inner, std::string_view open, int levels) {
    std::string text(inner);
    for (int i = 0; i < levels; ++i) text = std::string(open) + text + "]}";
    return edited(inner, text);
  };
  const std::string_view scan =
      R"({"op": "Scan", "table": 0, "columns": [{"field": 0, "column": 0}]})";
  const std::string_view limit = R"({"op": "Limit", "inputs": [)";
  EXPECT_THAT(nested(scan, limit, 297).toString(), testing::HasSubstr("Limit all"));
  EXPECT_ERROR(nested(scan, limit, 298), InputError, "operators more than 300");
  EXPECT_ERROR(nested("{\"column\": 0}", R"({"call": "-", "type": "BIGINT", "args": [)", 299),
               InputError, "expressions more than 300");
  EXPECT_ERROR(QueryPlan::fromJson(std::string(1 << 20, '[')), InputError, "nests");
}

/// Each token of a plan in turn is replaced by others.
TEST_P(JsonTest, DamagedPlansRunOrGetATypedError) {
  using namespace dsl;
  const std::string json = kinds()
                               .join(kinds().as("b"), col("kinds.kind") == col("b.kind"))
                               .groupBy({col("b.name")}, {max(col("b.kind") + 1)})
                               .orderBy({col("name")})
                               .toJson();
  int refused = 0;
  int supported = 0;
  for (size_t at = json.find(':'); at != std::string::npos; at = json.find(':', at + 1)) {
    if (json[at + 1] == '[' || json[at + 1] == '{') continue;
    for (const char* other :
         {"0", "3", "null", "[]", "\"\"", "\"VARCHAR\"", "\"INTERVAL\"", "\"case\""}) {
      std::string damaged = json;
      damaged.replace(at + 1, json.find_first_of(",}", at) - at - 1, other);
      try {
        supported += runtime().whyUnsupported(QueryPlan::fromJson(damaged)) ? 0 : 1;
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 200);
  EXPECT_GT(supported, 20);
}

}  // namespace
}  // namespace kiln
