#include <atomic>
#include <boost/algorithm/string/replace.hpp>
#include <random>

#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

class WriteTest : public SessionFixture {
 protected:
  WriteTest() {
    const auto count = [this](std::string_view, uint64_t done, uint64_t, bool finished) {
      if (finished) rowsRead += done;
    };
    session = Session(
        {.target = "cpu", .threads = 2, .database = folder / "t.db", .onLoadProgress = count});
    run("CREATE TABLE t (k INT PRIMARY KEY, s TEXT, x DOUBLE);"
        "INSERT INTO t SELECT i, 's' || i % 7, i / 4 FROM range(300000) r(i)");
    native(kTotals);
  }

  /// Checks the answer too.
  uint64_t rowsReadAfter(const std::string& script, const std::string& query = kTotals) {
    run(script);
    rowsRead = 0;
    EXPECT_EQ(native(query), duckDb(query)) << script;
    return rowsRead;
  }

  static constexpr uint64_t kBlock = 122'880;
  static constexpr const char* kTotals = "SELECT s, count(*), sum(k) FROM t GROUP BY s ORDER BY s";
  std::atomic<uint64_t> rowsRead = 0;
};

TEST_F(WriteTest, OnlyNewRowsAreRead) {
  EXPECT_EQ(rowsReadAfter("INSERT INTO t VALUES (-2000000000, 'a', 1), (-1, NULL, NULL)"), 2);
  EXPECT_EQ(rowsReadAfter("INSERT INTO t VALUES (-2, 'b', 2); CHECKPOINT"), 1);
  EXPECT_EQ(rowsReadAfter("BEGIN; INSERT INTO t VALUES (-3, 'c', 3); COMMIT"), 1);
  EXPECT_EQ(rowsReadAfter("BEGIN; INSERT INTO t VALUES (-4, 'd', 4); ROLLBACK"), 0);
  EXPECT_EQ(rowsReadAfter("INSERT OR IGNORE INTO t VALUES (1, 'e', 5), (-5, 'e', 5)"), 1);
  EXPECT_EQ(rowsReadAfter("", "SELECT sum(k * x) FROM t"), 300'005);
}

TEST_F(WriteTest, AppendedValuesOfAnyKindAreRight) {
  run("CREATE TABLE w AS SELECT k AS id, k * 10 AS step, (k % 200)::INT AS small, s, 'v' || k AS "
      "flat, x FROM t");
  const std::string query =
      "SELECT count(COLUMNS(*)), min(COLUMNS(*)), max(COLUMNS(*)), count(DISTINCT id), sum(step), "
      "sum(small), count(*) FILTER (s = 's3'), sum(length(upper(flat))), sum(x) FROM w";
  rowsReadAfter("", query);
  for (const char* row : {"300000, 10, 1, 's3', 'a', 1", "300001, 3000000, 255, 's6', 'é', -5",
                          "NULL, NULL, NULL, NULL, NULL, NULL", "5, 20, 7, 's0', '', 1e9",
                          "-1, 15, 256, 'new', 'b', 'nan'", "6, 25, -3, 's3', NULL, 2"}) {
    // The version that a transaction extends is then extended in another way.
    EXPECT_EQ(rowsReadAfter("BEGIN; INSERT INTO w VALUES (9, 90, 9, 's1', 'undone', 9)", query), 1);
    EXPECT_EQ(rowsReadAfter(concat("ROLLBACK; INSERT INTO w VALUES (", row, ')'), query), 1);
    rowsReadAfter(
        "", "SELECT count(*), sum(b.step) FROM range(299990, 300010) r(i) JOIN w b ON id = i");
    rowsReadAfter("", "FROM w WHERE step < 30 OR step IS NULL");
  }
}

TEST_F(WriteTest, ALimitStillReadsLittle) {
  EXPECT_LT(rowsReadAfter("INSERT INTO t VALUES (-1, 'a', 1)", "SELECT x + 1 FROM t LIMIT 3"),
            100'000);
}

TEST_F(WriteTest, AnEditReadsOnlyItsBlocksAndColumns) {
  EXPECT_EQ(rowsReadAfter("UPDATE t SET s = 'new' WHERE k = 3"), kBlock);
  EXPECT_EQ(rowsReadAfter("UPDATE t AS u SET x = k + 1 WHERE u.k = 3"), 0);
  EXPECT_EQ(rowsReadAfter("UPDATE t SET x = random()"), 0);
  EXPECT_EQ(rowsReadAfter("DELETE FROM main.t WHERE k IN (5, 6)"), kBlock - 2);
  EXPECT_EQ(rowsReadAfter("BEGIN; DELETE FROM t WHERE k = 7"), kBlock - 3);
  EXPECT_EQ(rowsReadAfter("COMMIT"), 0);
  EXPECT_EQ(rowsReadAfter("BEGIN; UPDATE t SET s = NULL WHERE k = 8; ROLLBACK"), 0);
  EXPECT_EQ(rowsReadAfter("BEGIN; INSERT INTO t VALUES (-1, 'a', 1)"), 1);
  EXPECT_EQ(rowsReadAfter("COMMIT"), 1);
}

TEST_F(WriteTest, ADeleteThatCannotBeForetoldIsSeen) {
  EXPECT_GT(rowsReadAfter("DELETE FROM t WHERE random() < 0.0001"), 2 * kBlock);
  EXPECT_GT(rowsReadAfter("DELETE FROM t USING range(99, 120) r(i) WHERE k = i"), 2 * kBlock);
}

TEST_F(WriteTest, AnyMixOfWritesIsSeen) {
  run("CREATE TABLE u AS SELECT *, [k] AS list FROM t");
  const auto steps = std::to_array<std::string>({
      "INSERT INTO @ (k, s) SELECT -1000 * # - i, 'n' FROM range(1 + # % 3 * 400) r(i)",
      "UPDATE @ SET s = 'u#' WHERE k % 200000 = #",
      "UPDATE @ SET k = k + 1000000 * # WHERE k BETWEEN # * 4000 AND # * 4000 + 2",
      "UPDATE @ SET (x, s) = (#, 'w') WHERE k < 0",
      "UPDATE u SET list = [#] WHERE k = #",
      "UPDATE @ SET s = 'r' WHERE k = # RETURNING k",
      "INSERT INTO t VALUES (#, 'b', 1) ON CONFLICT DO UPDATE SET s = 'c'",
      "DELETE FROM @ WHERE k BETWEEN # * 3000 AND # * 3000 + 20000",
      "DELETE FROM @ WHERE k < 0 OR k = #",
      "CHECKPOINT",
  });
  std::mt19937 random(1);
  int number = 0;
  const auto write = [&](const char* table, bool inTransaction) {
    const std::string& step = steps.at(random() % (steps.size() - (inTransaction ? 1 : 0)));
    run(boost::replace_all_copy(boost::replace_all_copy(step, "@", table), "#", concat(++number)));
  };
  for (int round = 0; round < 32; ++round) {
    const char* table = round % 2 == 0 ? "t" : "u";
    // Rows that pair the wrong values, or lie in another order, change it.
    const std::string query = concat(
        "SELECT count(*), sum(k::HUGEINT * n * length(s)), max(x) FROM "
        "(SELECT *, row_number() OVER () AS n FROM ",
        table, ')');
    const bool inTransaction = random() % 3 == 0;
    if (inTransaction) run("BEGIN");
    write(table, inTransaction);
    if (random() % 2 == 0) rowsReadAfter("", query);
    write(table, inTransaction);
    rowsReadAfter(!inTransaction ? "" : random() % 3 == 0 ? "ROLLBACK" : "COMMIT", query);
  }
}

TEST_F(WriteTest, TheQueryOfAnEditRunsInKiln) {
  run("CREATE TABLE n AS SELECT DISTINCT s, 0 AS c FROM t");
  const std::string counts = "(SELECT s, count(*) AS c FROM t WHERE k < 10 GROUP BY s)";
  for (const auto& [statement, total] : std::map<std::string, std::string>{
           {"UPDATE n SET c = q.c FROM " + counts + " q WHERE n.s = q.s", "10"},
           {"WITH q AS " + counts + " UPDATE n SET c = 2 * q.c FROM q WHERE n.s = q.s", "20"},
           {"MERGE INTO n USING " + counts +
                " q USING (s) WHEN MATCHED THEN UPDATE SET c = q.c + 1",
            "17"}}) {
    EXPECT_TRUE(execute(statement).native) << statement;
    EXPECT_EQ(duckDb("SELECT sum(c) FROM n"), total);
  }
  const Result deleted =
      execute("DELETE FROM n USING " + counts + " q WHERE n.s = q.s AND q.c = 1");
  EXPECT_TRUE(deleted.native);
  EXPECT_EQ(deleted.rowsChanged, 4);
}

TEST_F(WriteTest, ALookupByKeyLoadsNothing) {
  rowsRead = 0;
  Result found =
      session.execute("SELECT x FROM t WHERE k = ?", {.parameters = {{"10", "INTEGER"}}});
  EXPECT_FALSE(found.native);
  EXPECT_EQ(found.fallbackReason, "");
  EXPECT_EQ(text(std::move(found)), "2.5");
  EXPECT_EQ(rowsRead, 0);
  EXPECT_TRUE(session.execute("SELECT k FROM t WHERE k = 1 OR s = 'a'").native);
  EXPECT_TRUE(session.execute("SELECT k FROM t WHERE s = 'a'").native);
  run("CREATE INDEX by_s ON t (s)");
  EXPECT_FALSE(session.execute("SELECT k FROM t WHERE s = 'a'").native);
  EXPECT_TRUE(session.execute("SELECT sum(k) FROM t WHERE s = 'a'").native);
}

}  // namespace
}  // namespace kiln
