#include <atomic>
#include <future>
#include <thread>

#include "Shared/Forced.h"
#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

constexpr const char* kEndlessRows = "SELECT i, i * 3 AS j FROM range(1_000_000_000_000) r(i)";
constexpr const char* kEndlessRowsInDuckDb =
    "SELECT sha1(i::TEXT) FROM range(1_000_000_000_000) r(i)";
constexpr const char* kRows =
    "SELECT i, CASE WHEN i % 7 > 0 THEN 's' || i END AS s, (i // 1000 * 999)::INT AS k, "
    "i % 2 = 0 AS b, i / 8 AS x FROM range(30000) r(i)";

class StreamTest : public SessionFixture {
 protected:
  StreamTest() {
    const auto count = [this](std::string_view, uint64_t done, uint64_t, bool finished) {
      if (finished) rowsLoaded += done;
    };
    session = Session({.target = "cpu", .threads = 2, .onLoadProgress = count});
    force("short_ranges");
    run(concat("CREATE TABLE t AS ", kRows, "; COPY t TO ", file, " (ROW_GROUP_SIZE 4096)"));
  }
  ~StreamTest() override { force(""); }

  std::string drained(Result result) {
    while (auto batch = result.more ? result.more->next() : Owned<ArrowArray>()) {
      result.batches.push_back(std::move(batch));
    }
    return text(std::move(result));
  }

  const std::string file = quoteString(std::string(folder / "t.parquet"));
  std::atomic<uint64_t> rowsLoaded = 0;
};

TEST_F(StreamTest, TheFirstRowsOfAnEndlessQueryCome) {
  force("");
  for (const char* query : {kEndlessRows, kEndlessRowsInDuckDb}) {
    const Result result = session.stream(query);
    EXPECT_EQ(result.native, query == kEndlessRows);
    ASSERT_TRUE(result.more);
    EXPECT_GT(result.batches.at(0)->length, 0);
    EXPECT_TRUE(result.more->next());
  }
  EXPECT_EQ(session.stream(kEndlessRows).more->totalRows(), 1'000'000'000'000);
  EXPECT_FALSE(session.stream("SELECT 1").more);
}

TEST_F(StreamTest, RangesAndWavesGiveTheSameRowsInOrder) {
  for (const std::string& table : {std::string("t"), file}) {
    for (const char* rest : {"", " WHERE i % 3 = 0", " WHERE i % 9000 = 8999 OR s = 's3'",
                             " WHERE i % 9000 IN (5, 8000, 8001)", " ORDER BY x DESC"}) {
      const std::string query = concat("SELECT *, s || 'x' FROM ", table, rest);
      Result result = session.stream(query, {.executor = Executor::Native});
      EXPECT_TRUE(result.more) << query;
      EXPECT_EQ(drained(std::move(result)), duckDb(query)) << query;
    }
  }
}

TEST_F(StreamTest, AFileThatPassesThroughIsKeptOnlyOnceThatWouldPay) {
  drained(session.stream("SELECT i + 1 FROM " + file));
  drained(session.stream("SELECT i + 2 FROM " + file + " WHERE i % 1000 = 0"));
  EXPECT_EQ(rowsLoaded, 0);
  drained(session.stream("SELECT i + 3 FROM " + file + " WHERE i % 1000 = 1"));
  EXPECT_EQ(rowsLoaded, 30000);
}

TEST_F(StreamTest, LaterStatementsDoNotReachAnOpenStream) {
  for (const Executor executor : {Executor::Native, Executor::Auto}) {
    const std::string query =
        executor == Executor::Auto ? "SELECT [i] FROM t" : "SELECT i + 1 FROM t";
    run(concat("CREATE OR REPLACE TABLE t AS ", kRows));
    const std::string expected = duckDb(query);
    Result result = session.stream(query, {.executor = executor});
    ASSERT_TRUE(result.more);
    run("DELETE FROM t; DROP TABLE t");
    session = Session({.target = "cpu", .threads = 2});
    EXPECT_EQ(result.more->totalRows(), 30000);
    EXPECT_EQ(drained(std::move(result)), expected);
  }
}

TEST_F(StreamTest, ALateValueThatKilnRefusesStillFallsBack) {
  run("COPY (SELECT CASE WHEN i = 29999 THEN 'infinity' ELSE '2020-01-01' END::TIMESTAMPTZ AS z, "
      "CASE WHEN i = 29999 THEN '0x10' ELSE i::TEXT END AS n FROM t) TO " +
      file + " (ROW_GROUP_SIZE 4096)");
  for (const char* value : {"year(z)", "n::INT", "md5(n)"}) {
    const std::string query = concat("SELECT ", value, " FROM ", file);
    EXPECT_EQ(drained(session.stream(query)), duckDb(query)) << query;
  }
}

TEST_F(StreamTest, ALateErrorReachesTheReaderEveryTime) {
  const Result result = session.stream("SELECT i::SMALLINT * 2::SMALLINT FROM t");
  ASSERT_TRUE(result.more);
  EXPECT_THAT([&] { result.more->computeAll(); }, failsWith<ExecutionError>("verflow"));
  EXPECT_THAT([&] { result.more->computeAll(); }, failsWith<ExecutionError>("verflow"));
}

TEST_F(StreamTest, ALateErrorLeavesNoPartOfAWrite) {
  const std::string out = save("out.csv", "old\n");
  const std::string query = "SELECT i::SMALLINT * 2::SMALLINT AS v FROM " + file;
  run("CREATE TABLE v (v SMALLINT)");
  for (const std::string& statement : {concat("COPY (", query, ") TO ", quoteString(out)),
                                       "INSERT INTO v " + query, "CREATE TABLE w AS " + query}) {
    EXPECT_THAT([&] { execute(statement); }, failsWith<ExecutionError>("verflow"));
  }
  EXPECT_EQ(std::filesystem::file_size(out), 4);
  EXPECT_EQ(duckDb("SELECT count(*), (SELECT count(*) FROM duckdb_tables()) FROM v"), "0,2");
  EXPECT_EQ(duckDb("SELECT count(*) FROM duckdb_databases() WHERE NOT internal"), "1");
}

TEST_F(StreamTest, WritesKeepTheOrderAndTypesOfTheirRows) {
  run("CREATE TYPE mood AS ENUM ('sad', 'ok')");
  for (const std::string& table : {std::string("t"), file}) {
    const std::string query =
        "SELECT *, i::HUGEINT * 18446744073709551617 AS h, (i / 4)::DECIMAL(9, 2) AS d, "
        "if(b, 'ok', 'sad')::mood AS m, to_days(i::INT) AS v, DATE '2000-01-01' + k AS day, "
        "to_timestamp(i) AS z, i::UBIGINT AS u, x::FLOAT AS f FROM " +
        table + " WHERE i % 5 > 0";
    run("BEGIN");
    EXPECT_TRUE(execute("CREATE OR REPLACE TABLE copied AS " + query).native);
    EXPECT_EQ(execute("INSERT INTO copied " + query).rowsChanged, 24000);
    run("COMMIT");
    EXPECT_EQ(duckDb("FROM copied"), duckDb(concat(query, " UNION ALL ", query)));
    EXPECT_EQ(duckDb("SELECT column_type FROM (DESCRIBE copied)"),
              duckDb("SELECT column_type FROM (DESCRIBE " + query + ')'));
  }
  EXPECT_EQ(execute("INSERT INTO t SELECT * FROM t WHERE i >= 0").rowsChanged, 30000);
}

TEST_F(StreamTest, StoppingReachesReadersAndWriters) {
  for (const char* query : {kEndlessRows, kEndlessRowsInDuckDb}) {
    const std::stop_source stop;
    const Result result = session.stream(query, {.stop = stop.get_token()});
    auto reading = std::async(std::launch::async, [&] {
      while (result.more->next()) {
      }
    });
    stop.request_stop();
    EXPECT_THROW(reading.get(), InterruptedError);
    EXPECT_THROW(session.stream(query, {.timeoutSeconds = 0.05}), TimeoutError);
  }
  const std::string out = folder / "endless.csv";
  EXPECT_THROW(session.execute(concat("COPY (", kEndlessRows, ") TO ", quoteString(out)),
                               {.timeoutSeconds = 0.1}),
               TimeoutError);
  EXPECT_FALSE(std::filesystem::exists(out));
  EXPECT_EQ(native("SELECT count(*) FROM t"), "30000");
}

TEST_F(StreamTest, ALimitLoadsOnlyTheColumnsThatChooseItsRows) {
  int copies = 0;
  for (const char* rest :
       {"ORDER BY x DESC LIMIT 10", "WHERE b ORDER BY i % 9000, i LIMIT 2 OFFSET 1",
        "WHERE i % 3 = 0 LIMIT 2000 OFFSET 6000", "LIMIT 3 OFFSET 16383",
        "WHERE i % 3 = 0 LIMIT 5 OFFSET 9998", "WHERE i % 3 = 0 LIMIT 5 OFFSET 10000"}) {
    const std::filesystem::path copy = folder / concat(++copies, ".parquet");
    std::filesystem::copy_file(folder / "t.parquet", copy);
    const std::string query =
        concat("SELECT *, k + 1 FROM ", quoteString(copy.string()), ' ', rest);
    const std::string expected = duckDb(query);
    EXPECT_EQ(native(query), expected) << query;
    rowsLoaded = 0;
    EXPECT_EQ(native(query), expected) << query;
    EXPECT_EQ(rowsLoaded, 30000) << "The second run loads the others: " << query;
  }
}

TEST_F(StreamTest, ASpooledStreamServesBothEnginesAgainAndAgain) {
  for (const std::string rows :
       {kRows, "SELECT i, [i] AS s, i AS k, i > 5 AS b FROM range(9000) r(i)"}) {
    session.registerTable("feed", SessionTable::spool(toArrowStream(session.stream(rows))));
    for (const std::string query :
         {"SELECT k, count(s), sum(i), bool_or(b) FROM @ GROUP BY k ORDER BY k",
          "SELECT median(i) FROM @", "FROM @ WHERE i % 2 = 1"}) {
      const auto over = [&](const std::string& table) {
        return std::string(query).replace(query.find('@'), 1, table);
      };
      const std::string expected = duckDb(over('(' + rows + ')'));
      for (const Executor executor : {Executor::Auto, Executor::DuckDb, Executor::Auto}) {
        EXPECT_EQ(text(execute(over("feed"), executor)), expected) << query;
      }
    }
  }
}

TEST_F(StreamTest, AFallbackOrACopyLetsOtherConnectionsRun) {
  force("");
  Session other = session.connect();
  for (const std::string& slow : {concat("SELECT max(#1) FROM (", kEndlessRowsInDuckDb, ')'),
                                  concat("COPY (", kEndlessRows, ") TO '/dev/null'")}) {
    const std::stop_source stop;
    auto running =
        std::async(std::launch::async, [&] { other.execute(slow, {.stop = stop.get_token()}); });
    for (int i = 0; i < 20; ++i)
      EXPECT_EQ(native(concat("SELECT count(*) FROM t WHERE i < ", i)), concat(i));
    stop.request_stop();
    EXPECT_THROW(running.get(), InterruptedError);
  }
}

TEST_F(StreamTest, ALoadLetsOtherConnectionsRun) {
  force("");
  std::promise<void> loading;
  std::promise<void> done;
  std::atomic<bool> isFirst = true;
  const auto pause = [&](std::string_view table, uint64_t, uint64_t, bool) {
    if (table != "big" || !isFirst.exchange(false)) return;
    loading.set_value();
    done.get_future().wait();
  };
  session = Session({.target = "cpu", .threads = 2, .onLoadProgress = pause});
  run("CREATE TABLE big AS FROM range(1000); CREATE TABLE small AS FROM range(10)");
  Session other = session.connect();
  auto slow =
      std::async(std::launch::async, [&] { return other.execute("SELECT sum(range) FROM big"); });
  loading.get_future().wait();
  EXPECT_EQ(native("SELECT sum(range) FROM small"), "45");
  done.set_value();
  EXPECT_EQ(text(slow.get()), "499500");
}

TEST_F(StreamTest, SettingAMemoryLimitBoundsKilnToo) {
  force("");
  const std::string query =
      "SELECT count(DISTINCT i * 7919 % 10000019) FROM range(4000000) r(i) GROUP BY i % 2";
  run("SET memory_limit = '20MB'");
  EXPECT_EQ(native(query), "2000000 | 2000000");
  EXPECT_LE(session.peakMemoryBytes(), 20'000'000);
  run("RESET memory_limit");
  native("SELECT max(r) FROM (SELECT rank() OVER (ORDER BY -i) AS r FROM range(4000000) r(i))");
  EXPECT_GT(session.peakMemoryBytes(), 20'000'000);
}

}  // namespace
}  // namespace kiln
