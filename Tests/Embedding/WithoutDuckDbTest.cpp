// What a plain runtime, which can delegate nothing, works out by itself.

#include "Tests/Embedding/Oracle.h"

namespace kiln {
namespace {

using namespace dsl;

class WithoutDuckDbTest : public OracleFixture {};

TEST_P(WithoutDuckDbTest, TextThatIsNotAsciiAndRareSpellings) {
  expectSame(
      items().select(
          {call("upper", {col("label")}), call("lower", {call("upper", {col("label")})}),
           call("~~*", {col("label"), "%Ö%"}), call("regexp_matches", {col("label"), "(?i)Ö\\pL"}),
           call("concat", {col("id").cast("VARCHAR"), "_5e1"}).cast("INTEGER"),
           call("concat", {col("id").cast("VARCHAR"), ".5 weeks ago"}).cast("INTERVAL")}),
      "SELECT upper(label), lower(upper(label)), label ILIKE '%Ö%', "
      "regexp_matches(label, '(?i)Ö\\pL'), (id || '_5e1')::INTEGER, "
      "(id || '.5 weeks ago')::INTERVAL FROM items");
}

TEST_P(WithoutDuckDbTest, APatternFormatOrPartMayBeAParameter) {
  const QueryPlan plan = items()
                             .filter(col("id") == 2)
                             .select({call("regexp_matches", {col("label"), param(0, "VARCHAR")}),
                                      call("strftime", {col("seen"), param(1, "VARCHAR")}),
                                      call("date_part", {param(2, "VARCHAR"), col("seen")})});
  EXPECT_FALSE(runtime().whyUnsupported(plan));
  const PreparedPlan prepared = runtime().prepare(plan);
  EXPECT_THAT(textOf(prepared.run({.parameters = {"^z", "%H", "year"}})),
              testing::ElementsAre("true|10|2020"));
  EXPECT_THAT(textOf(prepared.run({.parameters = {"^w", "%d", "hour"}})),
              testing::ElementsAre("false|01|10"));
  EXPECT_ERROR(prepared.run({.parameters = {"", "", "eon"}}), UnsupportedError, "'eon'");
}

TEST_P(WithoutDuckDbTest, ARuntimeHasATimeZone) {
  RuntimeOptions zoned = options();
  zoned.timeZone = "Asia/Tokyo";
  const Runtime tokyo(zoned);
  tokyo.registerTable("t", rowsOf("SELECT TIMESTAMPTZ '0001-12-31 20:00:00+00' AS moment"));
  RunResult result = tokyo.prepare(tokyo.scan("t").extend({call("year", {col("moment")})})).run();
  EXPECT_STREQ(result.schema->children[0]->format, "tsu:Asia/Tokyo");
  EXPECT_THAT(textOf(std::move(result)), testing::ElementsAre(testing::EndsWith("|2")));
  zoned.timeZone = "Asia/Nowhere";
  EXPECT_ERROR(Runtime(zoned).device(), InputError, "no time zone \"Asia/Nowhere\"");
}

ON_BOTH_TARGETS(WithoutDuckDbTest);

}  // namespace
}  // namespace kiln
