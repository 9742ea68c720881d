#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

using PlanChoiceTest = SessionFixture;

TEST_F(PlanChoiceTest, TakesAKeyForTheLargerTablesIfThatHasMoreOfItsValues) {
  run("CREATE TABLE sales AS SELECT i // 10 AS ticket, (hash(i) % 5000)::INT AS item, i AS n "
      "FROM range(200000) r(i);"
      "CREATE TABLE returns AS SELECT ticket, item FROM sales WHERE hash(n + 1) % 10 = 0");
  EXPECT_THAT(session.explain("SELECT sum(n) FROM sales ANTI JOIN returns USING (ticket, item)"),
              ContainsRegex("Anti join[^\n]*~1[78][0-9]{4} rows"));
}

TEST_F(PlanChoiceTest, ExpectsAYearOfACalendarToLieWhereTheFactsDo) {
  run("CREATE TABLE days AS SELECT i AS day, i // 7 AS week, i // 365 AS year "
      "FROM range(73000) r(i);"
      "CREATE TABLE stock AS SELECT 36500 + i % 260 * 7 AS day, hash(i) AS id "
      "FROM range(260000) r(i);"
      "CREATE TABLE orders AS SELECT hash(i) AS id, 36500 + i % 1820 AS day FROM range(200000) "
      "r(i)");
  const std::string plan = session.explain(
      "SELECT count(*) FROM stock, days a, days b, orders WHERE stock.day = a.day AND "
      "a.week = b.week AND b.year = 101 AND orders.day = b.day AND orders.id = stock.id");
  EXPECT_THAT(plan, Not(ContainsRegex("scan stock\n(  ├[^\n]*\n)*  └─ build")));
}

TEST_F(PlanChoiceTest, SendsARunOfKeysToATableThatIsSortedByThem) {
  run("CREATE TABLE days AS SELECT i AS day, i // 30 AS month FROM range(2000) r(i);"
      "CREATE TABLE items AS SELECT i AS item, hash(i) % 5000 AS maker FROM range(20000) r(i);"
      "CREATE TABLE stock AS SELECT i // 1000 AS day, i * 7 % 20000 AS item FROM range(2000000) "
      "r(i)");
  EXPECT_THAT(session.explain("SELECT count(*) FROM stock JOIN days USING (day) "
                              "JOIN items USING (item) WHERE month = 9 AND maker = 7"),
              HasSubstr("select day by the bitmap"));
}

TEST_F(PlanChoiceTest, NeverGivesAFewProbesThousandsOfMatchesEach) {
  run("CREATE TABLE t AS SELECT (hash(i) % 400)::INT AS store, i AS n FROM range(2000000) r(i)");
  EXPECT_THAT(session.explain(
                  "SELECT sum(n) FROM t JOIN (SELECT store, avg(n) AS mean FROM t GROUP BY store) "
                  "USING (store) WHERE n > mean AND n % 8 = 0 AND store % 9 = 0"),
              HasSubstr("(unique build)"));
}

TEST_F(PlanChoiceTest, KeepsTheCodesOfTextThroughARollUp) {
  run("CREATE TABLE t AS SELECT 'name ' || i % 5 AS a, i % 7 AS b FROM range(1000) r(i)");
  EXPECT_THAT(session.explain("SELECT a, max(n) FROM (SELECT a, b, count(*) AS n FROM t "
                              "GROUP BY ROLLUP (a, b)) GROUP BY a"),
              Not(HasSubstr("hash table")));
}

}  // namespace
}  // namespace kiln
