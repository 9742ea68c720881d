#include <atomic>
#include <sstream>
#include <thread>
#include "CudaMgr/Host/HostPool.h"

#include "QueryEngine/Sql/Lexer.h"
#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kEndless =
    "SELECT max(a.range + b.range) FROM range(9999999) a, range(9999999) b";

class SessionTest : public SessionFixture {
 protected:
  void SetUp() override { run("CREATE TABLE t AS SELECT i, i % 3 AS g FROM range(10) r(i)"); }
};

TEST_F(SessionTest, FallsBackWithItsReason) {
  const std::string query = "SELECT count(*) FROM t WHERE stats(i) > ''";
  Result result = execute(query, Executor::Auto);
  EXPECT_FALSE(result.native);
  EXPECT_THAT(result.fallbackReason, HasSubstr("stats"));
  EXPECT_EQ(text(std::move(result)), "10");
  EXPECT_THAT([&] { execute(query); }, failsWith<UnsupportedError>("stats"));
  EXPECT_THAT([&] { session.explain(query); }, failsWith<UnsupportedError>("stats"));
  EXPECT_EQ(duckDb("SELECT current_setting('disabled_optimizers')"), "");
}

TEST_F(SessionTest, OnlySomeStatementsReturnRows) {
  for (const char* sql : {"INSERT INTO t VALUES (1, 1)", "SET threads = 1", "-- nothing", ";",
                          "PRAGMA disable_progress_bar", "CHECKPOINT"}) {
    EXPECT_FALSE(execute(sql).schema) << sql;
  }
  EXPECT_EQ(native("DELETE FROM t WHERE i = 9 RETURNING g"), "0");
  EXPECT_EQ(native("SHOW TABLES"), "t");
}

TEST_F(SessionTest, ErrorsHaveTheirKind) {
  for (const Executor executor : {Executor::DuckDb, Executor::Auto, Executor::Native}) {
    EXPECT_THAT([&] { execute("SELEC 1", executor); }, failsWith<InputError>("syntax error"));
    EXPECT_THAT([&] { execute("FROM absent", executor); }, failsWith<InputError>("absent"));
    EXPECT_THROW(execute("SELECT i + 9223372036854775807 FROM t", executor), ExecutionError);
  }
  // Long after the first rows were handed over.
  EXPECT_THROW(execute("SELECT (i * 2000)::INT FROM range(2000000) r(i)", Executor::DuckDb),
               ExecutionError);
  EXPECT_THAT([] { Session({.target = "gpu:x"}); }, failsWith<InputError>("gpu:x"));
  EXPECT_THROW(Session({.target = "gpu:999"}), DeviceError);
  EXPECT_THROW(Session({.target = "cpu", .database = folder / "no/such.db"}), InputError);
}

TEST_F(SessionTest, SpellsEveryTypeAsDuckDbDoes) {
  // Arrow has no layout for DuckDB's widest intervals, and DuckDB reads no GEOMETRY or VARIANT.
  const std::string columns = "COLUMNS(c -> c NOT IN ('interval', 'geometry', 'variant'))";
  EXPECT_EQ(duckDb(concat("SELECT ", columns, " FROM test_all_types()")),
            duckDb(concat("SELECT ", columns, "::VARCHAR FROM test_all_types()")));
  EXPECT_THAT(
      execute("SELECT true, 1::HUGEINT, 1.5, now(), 'a'::ENUM('a'), [{'x': 1}], MAP {1: 'b'}",
              Executor::DuckDb)
          .typeNames,
      ElementsAre("BOOLEAN", "HUGEINT", "DECIMAL(2,1)", "TIMESTAMP WITH TIME ZONE", "ENUM('a')",
                  "STRUCT(x INTEGER)[]", "MAP(INTEGER, VARCHAR)"));
  run("SET TimeZone = 'Asia/Tokyo'");
  EXPECT_EQ(duckDb("SELECT TIMESTAMPTZ '2020-01-01 00:00:00+00'"), "2020-01-01 09:00:00+09");
}

TEST_F(SessionTest, ARefusalIsAWholeSentence) {
  for (const char* value : {"i::VARCHAR COLLATE nocase", "rank(ORDER BY i) OVER ()",
                            "lag(i, nullif(g, 1)) OVER (ORDER BY i)"}) {
    EXPECT_THAT([&] { execute(std::string("SELECT ") + value + " FROM t"); },
                failsWith<UnsupportedError>("Kiln does not support "));
  }
}

TEST_F(SessionTest, OtherLiteralsNeedNoNewKernel) {
  run("CREATE TABLE u AS SELECT hash(i) % 100 AS a, hash(-i) % 1000 AS b, 'text ' || i AS s "
      "FROM range(200000) r(i)");
  const auto codeOf = [&](const std::string& query) {
    std::istringstream lines(session.explain(query, {.emit = ExplainOptions::Emit::Ir}));
    std::string code;
    for (std::string line; std::getline(lines, line);) code += line.starts_with(';') ? "" : line;
    return code;
  };
  // The more selective condition is the first in one, and the second in the other.
  const std::string first =
      codeOf("SELECT sum(a * 3) FROM u WHERE a < 5 AND b < 900 AND s LIKE '%12%'");
  EXPECT_THAT(first, HasSubstr("define"));
  EXPECT_TRUE(first ==
              codeOf("SELECT sum(a * 3) FROM u WHERE a < 90 AND b < 50 AND s LIKE '%47%'"));
}

TEST_F(SessionTest, ReusesAPlanUntilItIsOutdated) {
  const std::string query = "SELECT sum(i) + getvariable('more') FROM t";
  run("SET VARIABLE more = 1");
  EXPECT_GT(execute(query).compileMs, 0);
  EXPECT_EQ(execute(query).compileMs, 0);
  EXPECT_EQ(native(query), "46");
  run("SET VARIABLE more = 2");
  EXPECT_EQ(native(query), "47");
  run("BEGIN; INSERT INTO t VALUES (100, 0)");
  EXPECT_EQ(native(query), "147");
  run("ROLLBACK");
  EXPECT_EQ(native(query), "47");
  run("CREATE TEMP TABLE t AS SELECT 5 AS i");
  EXPECT_EQ(native(query), "7");
  EXPECT_NE(native("SELECT now()"), native("SELECT now()"));
}

TEST_F(SessionTest, FailsEveryQueryInAFailedTransaction) {
  run("BEGIN");
  EXPECT_EQ(native("SELECT count(*) FROM t"), "10");
  EXPECT_THROW(duckDb("SELECT error('on purpose')"), Error);
  EXPECT_THAT([&] { execute("SELECT count(*) FROM t", Executor::Auto); },
              failsWith<Error>("aborted"));
  run("ROLLBACK");
  EXPECT_EQ(native("SELECT count(*) FROM t"), "10");
}

TEST_F(SessionTest, RunsTheQueryInsideAStatementNatively) {
  const std::string query =
      "SELECT g, sum(i) AS total, 'a'::ENUM('a') AS e FROM t GROUP BY g ORDER BY g";
  const std::string file = quoteString(folder / "out.csv");
  EXPECT_TRUE(execute("CREATE TABLE u AS " + query).native);
  EXPECT_EQ(duckDb("DESCRIBE u"), duckDb("DESCRIBE " + query));
  EXPECT_TRUE(execute("INSERT INTO u BY NAME SELECT max(total) + 1 AS total FROM u").native);
  EXPECT_TRUE(execute(concat("COPY (SELECT total FROM u WHERE total > 12) TO ", file)).native);
  EXPECT_EQ(duckDb("FROM " + file), "18 | 15 | 19");

  EXPECT_FALSE(execute("CREATE TABLE w AS SELECT stats(i) FROM t").native);
  EXPECT_THROW(execute("INSERT INTO t SELECT i + 9223372036854775807, g FROM t"), ExecutionError);
  EXPECT_EQ(native("SHOW TABLES"), "t | u | w");
}

TEST_F(SessionTest, TimesOutAndGoesOn) {
  std::string slowToPlan = "SELECT i";
  for (int i = 0; i < 400; ++i) slowToPlan += " + g";
  const std::pair<std::string, Executor> cases[] = {
      {kEndless, Executor::DuckDb},
      {"CREATE TABLE u AS " + std::string(kEndless), Executor::DuckDb},
      {slowToPlan + " FROM t, (" + kEndless + ") e(m) WHERE m > i", Executor::Auto},
      {kEndless, Executor::Native}};
  for (const auto& [sql, executor] : cases) {
    EXPECT_THROW(session.execute(sql, {executor, 0.05}), TimeoutError) << sql;
    EXPECT_EQ(duckDb("SHOW TABLES"), "t");
  }
}

TEST_F(SessionTest, InterruptsCallsThatRunOrWait) {
  std::atomic<int> interrupted = 0;
  std::vector<std::jthread> threads;
  for (const Executor executor : {Executor::DuckDb, Executor::DuckDb, Executor::Native}) {
    threads.emplace_back([&, executor] {
      EXPECT_THROW(execute(kEndless, executor), InterruptedError);
      ++interrupted;
    });
  }
  while (interrupted < 3) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    session.interrupt();
  }
  EXPECT_EQ(native("SELECT count(*) FROM t"), "10");
}

TEST_F(SessionTest, QueriesSeeWholeStatements) {
  std::vector<std::jthread> threads;
  threads.emplace_back([&] {
    for (int i = 0; i < 10; ++i) run("INSERT INTO t VALUES (7, -1), (-7, 1)");
  });
  for (int reader = 0; reader < 3; ++reader) {
    threads.emplace_back([&] {
      for (int i = 0; i < 10; ++i) EXPECT_EQ(native("SELECT sum(i), sum(g) FROM t"), "45,9");
    });
  }
}

TEST_F(SessionTest, RefusesDeepQueriesWithoutOverflowingTheStack) {
  const auto repeated = [](const std::string& text, int times) {
    std::string all;
    while (times-- > 0) all += text;
    return all;
  };
  for (const std::string& sql : {"SELECT " + repeated("NOT ", 100000) + "true",
                                 "SELECT i" + repeated(" + g", 100000) + " FROM t",
                                 "SELECT i" + repeated("::INT", 100000) + " FROM t",
                                 "FROM t" + repeated(" NATURAL JOIN t", 100000),
                                 repeated("FROM (", 900) + "FROM t" + repeated(")", 900)}) {
    EXPECT_THAT([&] { execute(sql, Executor::Auto); }, testing::Throws<InputError>())
        << sql.substr(0, 40);
  }
}

TEST_F(SessionTest, KeepsRegisteredFilesOutOfItsDatabase) {
  const SessionOptions options{.target = "cpu", .threads = 1, .database = folder / "my.db"};
  session = Session(options);
  session.registerFile("f", save("f.csv", "x\n1\n2\n"));
  run("CREATE TABLE kept AS FROM f; CREATE MACRO stamp() AS now()");
  session = Session({.target = "cpu", .threads = 1});
  session = Session(options);
  EXPECT_EQ(duckDb("SHOW TABLES"), "kept");
  EXPECT_EQ(native("SELECT sum(x) FROM kept"), "3");
  EXPECT_NE(native("SELECT stamp()"), native("SELECT stamp()"));
}

TEST(ClosingTest, ReturnsTheMemoryOfColumns) {
  {
    Session session({.target = "cpu"});
    session.execute("CREATE TABLE t AS SELECT hash(range) AS h FROM range(1000000)");
    EXPECT_TRUE(session.execute("SELECT count(DISTINCT h) FROM t").native);
    EXPECT_GT(device::HostPool::instance().cachedBytes(), 0U);
  }
  EXPECT_EQ(device::HostPool::instance().cachedBytes(), 0U);
}

}  // namespace
}  // namespace kiln
