#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class ExplainTest : public SessionFixture {
 protected:
  ExplainTest() { run("CREATE TABLE t AS SELECT i, i % 3 AS g FROM range(1000) r(i)"); }

  std::string planOf(const std::string& statement, const QueryOptions& options = {}) {
    Result result = session.execute(statement, options);
    EXPECT_TRUE(result.isExplanation);
    EXPECT_STREQ(result.schema->children[1]->name, "explain_value");
    reason = result.fallbackReason;
    return text(std::move(result));
  }

  const std::string query = "SELECT g, sum(i) FROM t GROUP BY g";
  std::string reason;
};

TEST_F(ExplainTest, ShowsKilnsPlan) {
  EXPECT_EQ(planOf("explain " + query), "physical_plan," + session.explain(query));
  EXPECT_EQ(planOf("EXPLAIN (" + query + ")"), planOf("EXPLAIN " + query));
  EXPECT_THAT(planOf("EXPLAIN FROM t WHERE i > ?", {.parameters = {{"417", "BIGINT"}}}),
              HasSubstr("417"));
  for (const std::string start : {"EXPLAIN ANALYZE ", "EXPLAIN (analyse) "}) {
    EXPECT_THAT(planOf(start + query), AllOf(StartsWith("analyzed_plan,Pipeline 1"),
                                             HasSubstr("rows 1,000"), HasSubstr("█")));
  }
}

TEST_F(ExplainTest, ShowsDuckDbsWhereThatWouldRunTheQuery) {
  const std::string foreign = "EXPLAIN SELECT stats(i) FROM t";
  EXPECT_THAT(planOf(foreign), HasSubstr("SEQ_SCAN"));
  EXPECT_THAT(reason, HasSubstr("stats"));
  EXPECT_THROW(planOf(foreign, {.executor = Executor::Native}), UnsupportedError);
  EXPECT_THAT(planOf("EXPLAIN " + query, {.executor = Executor::DuckDb}), HasSubstr("SEQ_SCAN"));
  EXPECT_THAT(planOf("EXPLAIN (FORMAT json) " + query), HasSubstr("\"children\""));
  run("CREATE INDEX byI ON t (i)");
  EXPECT_THAT(planOf("EXPLAIN FROM t WHERE i = 5"), Not(HasSubstr("Pipeline")));
}

TEST_F(ExplainTest, OnlyAnalyzingAWriteChangesRows) {
  EXPECT_THAT(planOf("EXPLAIN INSERT INTO t " + query), HasSubstr("Pipeline 1"));
  EXPECT_EQ(native("SELECT count(*) FROM t"), "1000");
  planOf("EXPLAIN ANALYZE INSERT INTO t " + query);
  EXPECT_EQ(native("SELECT count(*) FROM t"), "1003");
}

TEST_F(ExplainTest, AnalyzingHasTheEffectsOfOneRun) {
  run("CREATE SEQUENCE s");
  planOf("EXPLAIN ANALYZE SELECT nextval('s') FROM (" + query + ")");
  EXPECT_EQ(text(session.execute("SELECT currval('s')")), "3");
}

TEST_F(ExplainTest, ErrorsKeepTheirTypes) {
  EXPECT_THROW(session.execute("EXPLAIN FROM nowhere"), MissingTableError);
  EXPECT_THROW(session.execute("EXPLAIN INSERT INTO nowhere " + query), InputError);
  EXPECT_THROW(session.execute("EXPLAIN ANALYZE"), InputError);
  EXPECT_THROW(session.execute("EXPLAIN ANALYZE SELECT i::TINYINT FROM t"), ExecutionError);
}

}  // namespace
}  // namespace kiln
