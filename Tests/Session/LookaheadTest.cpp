#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

class LookaheadTest : public SessionFixture {
 protected:
  LookaheadTest() {
    session = Session({.target = "cpu", .threads = 4});
    run(concat("COPY (SELECT i, i % 7 AS k, 's' || i % 3 AS s FROM range(9000) r(i)) TO ", file,
               " (ROW_GROUP_SIZE 2048); CREATE TABLE t AS SELECT 1 AS x"));
  }

  /// The rows of each, or "error"; and "!" before those of one that was not ready.
  std::vector<std::string> runAll(const std::vector<std::string>& script) {
    session.prepareAhead(script);
    std::vector<std::string> texts;
    for (const std::string& statement : script) {
      try {
        Result result = session.execute(statement);
        const char* mark = result.native && result.compileMs == 0 ? "" : "!";
        texts.push_back(mark + (result.schema ? text(std::move(result)) : ""));
      } catch (const Error&) {
        texts.emplace_back("error");
      }
    }
    return texts;
  }

  const std::string file = quoteString(std::string(folder / "f.parquet"));
};

using testing::ElementsAre;
using testing::EndsWith;

TEST_F(LookaheadTest, TheNextQueryIsReady) {
  EXPECT_THAT(runAll({"SELECT sum(i) FROM " + file, "SELECT max(s), min(k) FROM " + file,
                      "SELECT count(*) FROM t JOIN " + file + " ON k = x", "SELECT max(x) FROM t"}),
              ElementsAre("!40495500", "s2,0", EndsWith("1286"), EndsWith("1")));
}

TEST_F(LookaheadTest, AQuerySeesTheWritesBeforeIt) {
  const std::string sum = "SELECT sum(x) FROM t";
  EXPECT_THAT(runAll({sum, "INSERT INTO t VALUES (2)", sum, "BEGIN", "DELETE FROM t", sum + " ",
                      "SELECT count(*) FROM t", "ROLLBACK", sum}),
              ElementsAre("!1", "!", "!3", "!", "!", "!NULL", "!0", "!", "!3"));
}

TEST_F(LookaheadTest, AnErrorComesInItsTurn) {
  EXPECT_THAT(runAll({"FROM t", "SELECT y FROM t", "SELECT x + 1 FROM t",
                      "SELECT ('a' || x)::INT FROM t", "SELECT -x FROM t"}),
              ElementsAre("!1", "error", "!2", "error", EndsWith("-1")));
}

TEST_F(LookaheadTest, CsvAndOverlappingRowGroupsWaitForTheirTurn) {
  const std::string window = "SELECT count(k) FROM " + file + " WHERE i BETWEEN ";
  EXPECT_THAT(runAll({window + "0 AND 4999", window + "3000 AND 8999",
                      "FROM " + quoteString(save("a.csv", "n\n5\n"))}),
              ElementsAre("!5000", "!6000", "!5"));
}

TEST_F(LookaheadTest, OtherStatementsAndTheSessionsEndDoNotWaitForTheScript) {
  std::vector<std::string> script;
  for (int i = 0; i < 50; ++i) script.push_back(concat("SELECT sum(i % ", i + 2, ") FROM ", file));
  session.prepareAhead(script);
  EXPECT_EQ(native(script[0]), "4500");
  EXPECT_EQ(native("SELECT x FROM t"), "1");
  session.interrupt();
  EXPECT_EQ(native(script[1]), "9000");
}

}  // namespace
}  // namespace kiln
