#include <atomic>

#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

class SqlAppendTest : public SessionFixture {
 protected:
  SqlAppendTest() {
    const auto count = [this](std::string_view, uint64_t done, uint64_t, bool finished) {
      if (finished) rowsRead += done;
    };
    session = Session(
        {.target = "cpu", .threads = 2, .database = folder / "t.db", .onLoadProgress = count});
    run("CREATE TABLE t (k INT PRIMARY KEY, s TEXT, x DOUBLE);"
        "INSERT INTO t SELECT i, 's' || i % 7, i / 4 FROM range(200000) r(i)");
    native(kTotals);
  }

  /// Checks the answer too.
  uint64_t rowsReadAfter(const std::string& script, const std::string& query = kTotals) {
    run(script);
    rowsRead = 0;
    EXPECT_EQ(native(query), duckDb(query)) << script;
    return rowsRead;
  }

  static constexpr const char* kTotals = "SELECT s, count(*), sum(k) FROM t GROUP BY s ORDER BY s";
  std::atomic<uint64_t> rowsRead = 0;
};

TEST_F(SqlAppendTest, OnlyNewRowsAreRead) {
  EXPECT_EQ(rowsReadAfter("INSERT INTO t VALUES (-2000000000, 'a', 1), (-1, NULL, NULL)"), 2);
  EXPECT_EQ(rowsReadAfter("INSERT INTO t VALUES (-2, 'b', 2); CHECKPOINT"), 1);
  EXPECT_EQ(rowsReadAfter("BEGIN; INSERT INTO t VALUES (-3, 'c', 3); COMMIT"), 1);
  EXPECT_EQ(rowsReadAfter("BEGIN; INSERT INTO t VALUES (-4, 'd', 4); ROLLBACK"), 0);
  EXPECT_EQ(rowsReadAfter("INSERT OR IGNORE INTO t VALUES (1, 'e', 5), (-5, 'e', 5)"), 1);
  EXPECT_EQ(rowsReadAfter("", "SELECT sum(k * x) FROM t"), 200'005);
}

TEST_F(SqlAppendTest, ALimitStillReadsLittle) {
  EXPECT_LT(rowsReadAfter("INSERT INTO t VALUES (-1, 'a', 1)", "SELECT x + 1 FROM t LIMIT 3"),
            100'000);
}

TEST_F(SqlAppendTest, OtherChangesAreSeen) {
  for (const char* script :
       {"INSERT OR REPLACE INTO t VALUES (1, 'a', 1)",
        "INSERT INTO t VALUES (2, 'b', 1) ON CONFLICT DO UPDATE SET s = 'c'",
        "INSERT INTO t VALUES (-1, 'd', 1); UPDATE t SET s = 'e' WHERE k = 3",
        "INSERT INTO t VALUES (-2, 'f', 1); BEGIN", "COMMIT; DELETE FROM t WHERE k < 0",
        "INSERT INTO t VALUES (-3, 'g', 1)", "CHECKPOINT; INSERT INTO t VALUES (-4, 'h', 1)",
        "TRUNCATE t", "INSERT INTO t VALUES (1, 'i', 1)"}) {
    EXPECT_EQ(rowsReadAfter(script), std::stoull(duckDb("SELECT count(*) FROM t"))) << script;
  }
}

}  // namespace
}  // namespace kiln
