#include "QueryEngine/Sql/SelectList.h"

#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

using SelectListTest = SessionFixture;

TEST_F(SelectListTest, HasNamesOnlyIfAllAreSpelledOut) {
  EXPECT_THAT(spelledNames("SELECT DISTINCT a, t.b, f(c, d) AS \"E, f\" FROM t"),
              testing::ElementsAre("a", "b", "E, f"));
  for (const char* query : {"", "SELECT", "SELECT FROM t", "SELECT ( FROM t", "SELECT t.* FROM t",
                            "SELECT a + b FROM t", "SELECT a AS B FROM t", "SELECT ? AS a FROM t",
                            "SELECT [a, b] AS c FROM t", "SELECT a IS DISTINCT FROM b AS c FROM t",
                            "SELECT a FROM t UNION BY NAME SELECT b FROM t"}) {
    EXPECT_THAT(spelledNames(query), testing::IsEmpty()) << query;
  }
}

TEST_F(SelectListTest, ResultsHaveDuckDbsNamesAndTypes) {
  run("CREATE TABLE t AS SELECT range AS a, range % 3 AS Big, 'x' AS \"c d\" FROM range(9)");
  const auto heading = [&](const char* query, Executor executor) {
    const Result result = execute(query, executor);
    std::vector<std::string> columns = result.typeNames;
    for (size_t i = 0; i < columns.size(); ++i) columns[i] += result.schema->children[i]->name;
    return columns;
  };
  for (const char* keepsCase : {"true", "false"}) {
    run(concat("SET preserve_identifier_case = ", keepsCase));
    for (const char* query :
         {"SELECT a, a, t.\"c d\" FROM t", "SELECT big, A, \"A\" FROM t", "SELECT big FROM t",
          "SELECT a AS Mixed FROM t", "SELECT a + 0, a * 1 AS b FROM t",
          "SELECT a AS b, -a AS a FROM t ORDER BY big, a LIMIT 2",
          "SELECT a + 1 AS b FROM t LIMIT 0",
          "SELECT DISTINCT sum(a) AS s, 1.5 * avg(a) AS m FROM t GROUP BY big ORDER BY s",
          "SELECT COLUMNS('a|Big') AS x FROM t", "SELECT COLUMNS('(a)') AS \"\\1s\" FROM t",
          "SELECT a FROM (SELECT a AS \"A\" FROM t)", "SELECT true, null FROM t",
          "SELECT a FROM t FULL JOIN (SELECT 1 AS \"A\") USING (a)"}) {
      EXPECT_EQ(heading(query, Executor::Native), heading(query, Executor::DuckDb)) << query;
    }
  }
}

}  // namespace
}  // namespace kiln
