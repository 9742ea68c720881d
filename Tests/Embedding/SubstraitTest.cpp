// Tests/Python/test_substrait.py has the meaning of plans.

#include "Tests/Embedding/Oracle.h"

namespace kiln {
namespace {

using namespace dsl;
using namespace std::string_view_literals;

using SubstraitTest = OracleFixture;

/// In fields that Substrait has since removed: `SELECT name, max(kind) ... GROUP BY name`.
constexpr std::string_view kOlderPlan = R"({
  "extension_uris": [{"extension_uri_anchor": 1, "uri": "/functions_arithmetic.yaml"}],
  "extensions": [{"extension_function": {"extension_uri_reference": 1, "name": "max:i64"}}],
  "relations": [{"root": {"names": ["name", "most"], "input": {"fetch": {"count": "-1", "input": {
    "aggregate": {
      "input": {"read": {
        "base_schema": {"names": ["name", "absent", "kind"],
                        "struct": {"types": [{"string": {}}, {"timestamp": {}}, {"i64": {}}]}},
        "named_table": {"names": ["kinds"]}}},
      "groupings": [{"grouping_expressions": [{"selection": {"direct_reference": {"struct_field": {}}}}]}],
      "measures": [{"measure": {"phase": 3, "args": [
        {"selection": {"direct_reference": {"struct_field": {"field": 2}}}}]}}]}}}}}}]})";

TEST_P(SubstraitTest, BecomesAPlanLikeAnyOther) {
  kinds();
  const QueryPlan plan = QueryPlan::fromSubstrait(kOlderPlan);
  expectSame(plan, "SELECT name, max(kind) FROM kinds GROUP BY name");
  expectSame(plan.filter(col("most") > 1)
                 .join(plan.as("b").select({col("b.most").as("m")}), col("m") == 0),
             "SELECT 'd', 9::BIGINT, 0::BIGINT");
}

TEST_P(SubstraitTest, ReadsBinary) {
  kinds();
  constexpr auto kPlan =
      "\x1a\x22\x0a\x20\x0a\x1e"                  // relations { rel { read {
      "\x12\x13\x0a\x01x\x0a\x04name"             // base_schema { names
      "\x12\x08\x0a\x02\x3a\x00\x0a\x02\x62\x00"  // struct { i64, string } }
      "\x3a\x07\x0a\x05kinds"sv;                  // named_table
  const QueryPlan plan = QueryPlan::fromSubstrait(kPlan);
  expectSame(plan.select({col("name")}), "SELECT name FROM kinds");
  EXPECT_ERROR(run(plan), InputError, "\"x\" of table \"kinds\", which is missing");
  for (size_t size = 0; size < kPlan.size(); ++size) {
    EXPECT_ERROR(QueryPlan::fromSubstrait(kPlan.substr(0, size)), InputError, "Malformed");
  }
}

ON_BOTH_TARGETS(SubstraitTest);

}  // namespace
}  // namespace kiln
