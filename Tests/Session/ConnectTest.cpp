#include <array>
#include <atomic>
#include <random>
#include <thread>

#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

class ConnectTest : public SessionFixture {
 protected:
  std::string nativeIn(Session& where, const std::string& query) {
    return text(where.execute(query, {.executor = Executor::Native}));
  }

  bool loadsFor(Session& where, const std::string& query) {
    hasLoaded = false;
    nativeIn(where, query);
    return hasLoaded;
  }

  Session restart() {
    session = Session(
        {.target = "cpu", .threads = 2, .onLoadProgress = [this](auto...) { hasLoaded = true; }});
    return session.connect();
  }

  std::atomic<bool> hasLoaded = false;
  Session other = restart();
};

TEST_F(ConnectTest, ARollbackLeavesAnothersInsert) {
  run("CREATE TABLE t AS SELECT 1 AS v; BEGIN; INSERT INTO t VALUES (10)");
  other.execute("INSERT INTO t VALUES (100)");
  EXPECT_EQ(nativeIn(other, "SELECT sum(v) FROM t"), "101");
  EXPECT_EQ(native("SELECT sum(v) FROM t"), "11");
  run("ROLLBACK");
  EXPECT_EQ(native("SELECT sum(v) FROM t"), "101");
}

TEST_F(ConnectTest, ASnapshotOfResidentColumnsHolds) {
  run("CREATE TABLE t AS SELECT 1 AS v, 2 AS w");
  EXPECT_EQ(native("SELECT sum(v) FROM t"), "1");
  run("BEGIN");
  EXPECT_EQ(native("SELECT sum(v) FROM t"), "1");
  other.execute("UPDATE t SET v = 5, w = 6");
  EXPECT_EQ(native("SELECT sum(v), sum(w) FROM t"), "1,2");
  run("COMMIT");
  EXPECT_EQ(native("SELECT sum(v), sum(w) FROM t"), "5,6");
}

TEST_F(ConnectTest, ColumnsAreResidentOnce) {
  const std::string file = quoteString(folder / "t.parquet");
  run("CREATE TABLE t AS SELECT hash(i) AS v FROM range(5000) r(i)");
  run("COPY t TO " + file);
  for (const std::string& table : {std::string("t"), file}) {
    const std::string query = concat("SELECT count(*) FROM ", table, " WHERE v % 7 = 0");
    EXPECT_TRUE(loadsFor(session, query)) << table;
    EXPECT_FALSE(loadsFor(other, query)) << table;
  }
}

TEST_F(ConnectTest, ATransactionKeepsTheTablesThatItDoesNotChange) {
  run("CREATE TABLE t AS SELECT hash(i) AS v FROM range(5000) r(i); CREATE TABLE u (v INT)");
  const std::string query = "SELECT count(*) FROM t WHERE v % 7 = 0";
  EXPECT_TRUE(loadsFor(session, query));
  for (const char* sql : {"BEGIN", "INSERT INTO u VALUES (1)", "COMMIT"}) {
    other.execute(sql);
    EXPECT_FALSE(loadsFor(other, query)) << sql;
  }
}

TEST_F(ConnectTest, EachReadsParquetInItsOwnTimeZone) {
  const auto write = [&](const char* name, const char* value) {
    run(concat("COPY (SELECT ", value, " AS t) TO ", quoteString(folder / name)));
  };
  write("a.parquet", "TIMESTAMPTZ '1970-01-01 00:00:00+00'");
  write("b.parquet", "TIMESTAMP '1970-01-01'");
  run("SET TimeZone = 'UTC'");
  other.execute("SET TimeZone = 'Etc/GMT+3'");
  const std::string files = quoteString(folder / "*.parquet");
  for (const int divisor : {1, 2, 3}) {
    const std::string query = concat("SELECT max(epoch_ms(t)) // ", divisor, " FROM ", files);
    EXPECT_EQ(native(query), "0");
    EXPECT_EQ(nativeIn(other, query), concat(10'800'000 / divisor));
  }
}

TEST_F(ConnectTest, OneOutlivesTheOtherWhichRollsBack) {
  run("CREATE TABLE t AS SELECT 1 AS v, 2 AS w; CREATE MACRO twice(x) AS 2 * x");
  EXPECT_EQ(native("SELECT sum(v) FROM t"), "1");
  run("BEGIN; CREATE TABLE u AS SELECT 1");
  session = other.connect();
  EXPECT_EQ(native("SELECT sum(v), sum(twice(w)) FROM t"), "1,4");
  EXPECT_THROW(native("FROM u"), MissingTableError);
}

TEST_F(ConnectTest, AnothersMacroIsKnownOnceItCanBeSeen) {
  const auto readsTheClock = [&](const std::string& macro) {
    const std::string query = concat("SELECT ", macro, "() + v FROM t");
    const std::string first = native(query);
    return native(query) != first;
  };
  run("CREATE TABLE t AS SELECT 0 AS v");
  other.execute("BEGIN");
  other.execute("CREATE MACRO first_clock() AS epoch_us(now())");
  run("BEGIN");
  EXPECT_EQ(native("FROM t"), "0");
  other.execute("COMMIT");
  EXPECT_EQ(native("FROM t"), "0");
  run("COMMIT");
  EXPECT_TRUE(readsTheClock("first_clock"));
  other.execute("CREATE MACRO second_clock() AS epoch_us(now())");
  EXPECT_TRUE(readsTheClock("second_clock"));
}

TEST_F(ConnectTest, ThreadsLoseNoCommittedRow) {
  run("CREATE TABLE t (v INT)");
  const auto work = [this](const char* end) {
    Session own = session.connect();
    for (int i = 0; i < 20; ++i) {
      for (const char* sql : {"BEGIN", "INSERT INTO t VALUES (1)", "SELECT sum(v) FROM t", end,
                              "SELECT count(v) FROM t"})
        own.execute(sql);
    }
  };
  {
    const std::array threads{std::jthread(work, "COMMIT"), std::jthread(work, "ROLLBACK"),
                             std::jthread(work, "COMMIT")};
  }
  EXPECT_EQ(native("SELECT sum(v) FROM t"), "40");
}

TEST_F(ConnectTest, EachSeesWhatDuckDbShowsItAfterAnyStatements) {
  const std::array statements{"BEGIN",
                              "BEGIN",
                              "COMMIT",
                              "COMMIT",
                              "ROLLBACK",
                              "CHECKPOINT",
                              "INSERT INTO t SELECT max(v) + 1, max(w) + 2 FROM t",
                              "INSERT INTO u SELECT count(*), 1 FROM t",
                              "INSERT INTO u VALUES (3, 4), (5, NULL)",
                              "DELETE FROM t WHERE v = (SELECT max(v) FROM t)",
                              "UPDATE t SET w = w + 1 WHERE v % 2 = 0",
                              "DELETE FROM u WHERE v % 3 = 0",
                              "CREATE OR REPLACE TABLE main.u AS FROM t",
                              "CREATE TEMP TABLE IF NOT EXISTS u AS SELECT 7 AS v, 8 AS w",
                              "DROP TABLE IF EXISTS temp.u"};
  run("CREATE TABLE t AS SELECT i::INT AS v, 0 AS w FROM range(9) r(i); CREATE TABLE u AS FROM t");
  Session third = other.connect();
  const std::array sessions{&session, &other, &third};
  std::mt19937 random(16);
  const auto pick = [&](const auto& choices) { return choices[random() % choices.size()]; };
  for (int step = 0; step < 400; ++step) {
    Session& writer = *pick(sessions);
    try {
      writer.execute(pick(statements));
    } catch (const Error&) {  // A conflict, or a transaction that is or is not open.
      const auto rollBackAll = [&] {
        while (true) writer.execute("ROLLBACK");
      };
      EXPECT_THAT(rollBackAll, failsWith<Error>("no transaction is active"));
    }
    Session& reader = *pick(sessions);
    const std::string query = concat("SELECT count(*), sum(", pick(std::array{"v", "w"}), ") FROM ",
                                     pick(std::array{"t", "u"}));
    const std::string got = nativeIn(reader, query);
    ASSERT_EQ(got, text(reader.execute(query, {.executor = Executor::DuckDb}))) << "step " << step;
  }
}

}  // namespace
}  // namespace kiln
