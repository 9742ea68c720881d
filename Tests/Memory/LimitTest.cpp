#include <gmock/gmock.h>

#include <thread>

#include "Shared/Forced.h"
#include "Shared/Text.h"
#include "Tests/Support/ScratchFolder.h"
#include "Tests/Support/SmallTests.h"
#include "Tools/Results/Compare.h"
#include "kiln/Session.h"

// Queries over a table of about 10 MB, under a limit that is a fraction of it.

namespace kiln {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr uint64_t kLimit = uint64_t{2} << 20;
const int kRows = wantsSmallTests() ? 80'000 : 200'000;

using Method = std::optional<testing::Matcher<std::string>>;

class UnderALimit : public testing::TestWithParam<const char*> {
 protected:
  void TearDown() override {
    force("");
    if (session) EXPECT_LE(session->peakMemoryBytes(), kLimit);
  }

  void SetUp() override {
    if (wantsSmallTests()) force("plain_strings");  // Their dictionary would exceed the limit.
    try {
      session.emplace(
          SessionOptions{.target = GetParam(), .threads = 2, .memoryLimitBytes = kLimit});
    } catch (const DeviceError& error) {
      GTEST_SKIP() << error.what();
    }
    session->execute(concat(R"(
      CREATE TABLE t AS SELECT
        i AS id,
        (hash(i) >> 1)::BIGINT AS k,
        (hash(i // 2, 1) >> 1)::BIGINT AS pair,
        CASE WHEN i % 7 <> 0 THEN (hash(i * 3) >> 1)::BIGINT END AS maybe,
        (hash(i, 2) % 5)::INTEGER AS few,
        CASE i % 1000 WHEN 0 THEN NULL WHEN 1 THEN 'nan' WHEN 2 THEN '-0.0' WHEN 3 THEN 0
          ELSE (hash(i, 3) % 100000)::DOUBLE / 8 - 5000 END AS real,
        CASE WHEN i % 11 <> 0 THEN 'text ' || hash(i, 4) END AS text
      FROM range()",
                            kRows, ") r(i)"),
                     {Executor::DuckDb});
  }

  /// This runs the query twice more.
  void checkMethod(const std::string& sql, const Method& method) {
    if (method && !wantsSmallTests())
      EXPECT_THAT(session->explain(sql, {.analyze = true}), *method);
  }

  /// Expects DuckDB's answer, and that `method` matches how it was computed.
  void check(const std::string& sql, const Method& method = {}) {
    SCOPED_TRACE(sql);
    Result result = session->execute(sql, {Executor::Native});
    EXPECT_EQ(result.notice, "");
    const tools::TextResult actual(*session, std::move(result));
    const tools::TextResult expected(*session, session->execute(sql, {Executor::DuckDb}));
    EXPECT_EQ(tools::compareAnswers(*session, sql, actual, expected), std::nullopt);
    checkMethod(sql, method);
  }

  /// The same for a result too large to compare as text: its rows, each with its position.
  void checkInOrder(const std::string& sql, const Method& method = {}) {
    SCOPED_TRACE(sql);
    session->execute("CREATE OR REPLACE TABLE actual AS " + sql, {Executor::Native});
    session->execute("CREATE OR REPLACE TABLE expected AS " + sql, {Executor::DuckDb});
    const std::string differences = R"(
      SELECT count(*) FILTER (a IS DISTINCT FROM e), count(*) > 0
      FROM (SELECT actual AS a FROM actual) POSITIONAL JOIN (SELECT expected AS e FROM expected))";
    const tools::TextResult outcome(*session, session->execute(differences, {Executor::DuckDb}));
    EXPECT_EQ(outcome.rows().at(0), (tools::Row{"0", "true"}));
    checkMethod(sql, method);
  }

  static auto ranIn(const std::string& node, const std::string& parts) {
    return ContainsRegex(concat(node, " in [0-9]+ ", parts));
  }

  std::optional<Session> session;
};

TEST_P(UnderALimit, DelegatedRowsGoInParts) {
  check("SELECT few, max(sha1(text)), count(*) FROM t GROUP BY few", ranIn("Scan", "ranges"));
  check("SELECT count(*), max(e) FROM (SELECT round(entropy(k), 6) AS e FROM t GROUP BY id % 999)",
        ranIn("Aggregate", "hash"));
  if (GetParam() != std::string("cpu")) return;  // A GPU leaves the next one to the CPU.
  // Parts of its rows would have other frames.
  EXPECT_THROW(session->execute("SELECT sum(e) FROM (SELECT entropy(few) OVER (ORDER BY k ROWS 9 "
                                "PRECEDING) AS e FROM t)",
                                {Executor::Native}),
               OutOfMemoryError);
}

TEST_P(UnderALimit, ColumnsStream) {
  check("SELECT few, count(maybe), sum(k), max(pair) FROM t GROUP BY few",
        AllOf(HasSubstr("streamed"), Not(HasSubstr("Too large"))));
  check("SELECT count(*) FROM t WHERE text LIKE '%123%'", HasSubstr("streamed"));
  session->execute(
      "CREATE TABLE essays AS SELECT i || repeat('.', (i > 190000)::INTEGER * 400) AS text "
      "FROM range(200000) r(i)",
      {Executor::DuckDb});
  check("SELECT count(*) FROM essays WHERE text LIKE '%7...%'");
  check("SELECT id, k, pair FROM t WHERE maybe % 5000 = 1 LIMIT 20");
}

TEST_P(UnderALimit, PackedColumnsStream) {
  force("device_loads plain_strings");
  const ScratchFolder folder;
  std::vector<std::string> columns;
  for (int i = 0; i < 64; ++i) columns.push_back(concat("c", i));
  const auto each = [&](std::string_view separator, std::string_view before,
                        std::string_view after) {
    return join(columns, separator, [&](const auto& name) { return concat(before, name, after); });
  };
  session->execute(concat("COPY (SELECT i::VARCHAR AS text, ",
                          join(columns, ", ",
                               [](const auto& name) {
                                 return concat("(hash(i, '", name, "') % 5000000)::INTEGER + i AS ",
                                               name);
                               }),
                          " FROM range(21001) r(i)) TO '", folder / "wide.parquet", "'"),
                   {Executor::DuckDb});
  session->execute(concat("CREATE VIEW wide AS FROM '", folder / "wide.parquet", "'"));
  for (const std::string& name : columns)
    session->execute(concat("SELECT sum(", name, ") FROM wide"));
  check("SELECT max(text) FROM wide");
  check(concat("SELECT count(*), sum(", each(" + ", "", "::BIGINT"),
               ") FROM wide WHERE text LIKE '%1%'"),
        HasSubstr("streamed"));
  check(concat("SELECT ", each(", ", "max(", ")"),
               " FROM wide GROUP BY c0 % 9000 ORDER BY ALL LIMIT 5"));
}

TEST_P(UnderALimit, ColumnsAreReadInPlace) {
  check("SELECT text, k, maybe FROM t WHERE text LIKE '%12345%' ORDER BY text");
  check("SELECT sum(a.k // 4 + b.k // 4), max(b.text) FROM t a JOIN t b ON b.id = a.k % 80000");
  EXPECT_THAT([&] { check("SELECT count(*) FROM t WHERE id = 79999 AND text::INTEGER > 0"); },
              testing::ThrowsMessage<ExecutionError>(ContainsRegex("text [0-9]+")));
}

TEST_P(UnderALimit, GroupingsRunInPartitions) {
  check(
      "SELECT n, count(*), avg(s) FROM "
      "(SELECT count(*) AS n, sum(id) AS s FROM t GROUP BY pair) GROUP BY n",
      ranIn("Aggregate", "hash partitions"));
  check(
      "SELECT text, real, count(*) AS n FROM t GROUP BY ALL "
      "ORDER BY n DESC, text, real LIMIT 30",
      ranIn("Aggregate", "hash partitions"));
  check("SELECT min(upper(text) || k), count(*) FROM t", ranIn("Scan", "ranges of rows"));
  check("SELECT few, count(DISTINCT maybe), sum(id) FROM t GROUP BY few",
        ranIn("Aggregate", "hash partitions"));
}

TEST_P(UnderALimit, NestedValuesRunInParts) {
  session->execute(
      "CREATE TABLE nested AS SELECT id, {'p': pair, 't': [text]} AS s, [k, maybe] AS l FROM t",
      {Executor::DuckDb});
  check(
      "SELECT n, count(*), max(s) FROM (SELECT s, count(*) AS n FROM nested GROUP BY s) GROUP BY n",
      HasSubstr("Too large"));
  check(
      "SELECT count(*), max(len(ids)) FROM (SELECT list(id) AS ids FROM nested, unnest(l) u(x) "
      "WHERE x > 0 GROUP BY x)",
      HasSubstr("Too large"));
  checkInOrder("SELECT l, s FROM nested ORDER BY l DESC");
}

TEST_P(UnderALimit, JoinsRunInPartitions) {
  for (const char* kind : {"JOIN", "LEFT JOIN", "FULL JOIN"}) {
    check(
        concat("SELECT count(*), count(a.id), sum(b.id) FROM t a ", kind, " t b ON a.k = b.maybe"),
        ranIn("Join", "hash partitions"));
  }
  check("SELECT count(*) FROM t a JOIN t b ON a.maybe IS NOT DISTINCT FROM b.k",
        ranIn("Join", "hash partitions"));
  for (const char* sides : {"maybe IN (SELECT k FROM t)", "k IN (SELECT maybe FROM t)"}) {
    check(concat("SELECT ", sides, " AS found, count(*) FROM t GROUP BY found"),
          ranIn("Join", "hash partitions"));
  }
}

TEST_P(UnderALimit, WindowsAndAsofJoinsRunInPartitions) {
  check(
      "SELECT sum(running % 1000) FROM (SELECT sum(id) OVER "
      "(PARTITION BY pair % 1000 ORDER BY k) AS running FROM t)",
      ranIn("Window", "hash partitions"));
  check(
      "SELECT count(*), sum(b.id) FROM t a ASOF JOIN t b "
      "ON a.pair % 1000 = b.pair % 1000 AND a.k > b.k",
      ranIn("AsofJoin", "hash partitions"));
}

TEST_P(UnderALimit, SeveralOperatorsRunInPartsInTurn) {
  check(
      "SELECT count(*), sum(c.id) FROM t a JOIN t b ON a.k = b.maybe "
      "JOIN t c ON c.k = b.k JOIN (SELECT maybe, sum(id) AS s FROM t GROUP BY maybe) g "
      "ON g.maybe = a.maybe AND g.s >= c.few");
}

TEST_P(UnderALimit, OneKeyMayHaveMostRows) {
  check(
      "SELECT count(*), sum(a.id + b.id) FROM t a JOIN t b "
      "ON a.k * (a.id > 1)::INTEGER = b.k * (b.id % 50 = 0)::INTEGER AND a.pair <> b.pair");
}

TEST_P(UnderALimit, AllPartsSeeTheSameRowsOfALimit) {
  check(concat("WITH some_rows AS MATERIALIZED (SELECT k FROM t GROUP BY k LIMIT ", kRows / 4 * 3,
               ") SELECT count(*) FROM some_rows a JOIN some_rows b ON a.k = b.k"));
}

TEST_P(UnderALimit, SortsRunInRuns) {
  checkInOrder("SELECT id, text FROM t ORDER BY real DESC NULLS FIRST, text, -id",
               ranIn("Sort", "sorted runs"));
  checkInOrder("SELECT few, few * k::DOUBLE * 0 FROM t ORDER BY few // 3, few DESC",
               ranIn("Sort", "sorted runs"));
  checkInOrder(concat("SELECT k FROM t ORDER BY maybe, k LIMIT ", kRows / 2, " OFFSET ",
                      kRows / 20 * 9 + 1));
  check("SELECT id, text FROM t ORDER BY pair, k LIMIT 10", Not(HasSubstr("runs")));
}

TEST_P(UnderALimit, LargeResultsComeInBatches) {
  checkInOrder("SELECT id, k // 2, upper(text) FROM t WHERE few > 0",
               ranIn("Scan", "ranges of rows"));
  checkInOrder("SELECT k, maybe FROM t WHERE few > 0 UNION ALL SELECT pair, NULL FROM t");
  checkInOrder("SELECT i * i FROM range(5, 1000000, 2) r(i)");
}

TEST_P(UnderALimit, ConcurrentQueriesShareIt) {
  const std::vector<std::string> queries{
      "SELECT sum(k // 4) FROM t", "SELECT max(pair), min(maybe) FROM t",
      "SELECT count(*) FROM (SELECT pair FROM t GROUP BY pair)", "SELECT min(real) FROM t"};
  std::vector<std::jthread> threads;
  for (const std::string& sql : queries) {
    threads.emplace_back([&] {
      for (int i = 0; i < 3; ++i) check(sql);
    });
  }
}

TEST_P(UnderALimit, WhatCannotBeDividedRunsOnTheCpuOrSaysItsNeed) {
  const std::string sql = "SELECT count(DISTINCT k), count(DISTINCT pair) FROM t";
  if (std::string_view(GetParam()) == "cpu") {
    EXPECT_THAT([&] { session->execute(sql); },
                testing::ThrowsMessage<OutOfMemoryError>(ContainsRegex("at least [0-9.]+ MiB")));
  } else {
    Result result = session->execute(sql);
    EXPECT_THAT(result.notice, HasSubstr("ran on the CPU"));
    EXPECT_EQ(tools::TextResult(*session, std::move(result)).rows().at(0),
              (tools::Row{concat(kRows), concat(kRows / 2)}));
  }
  check("SELECT sum(few) FROM t");
}

TEST(Lists, ThatDoNotFitFallBack) {
  Session session({.target = "cpu", .threads = 2, .memoryLimitBytes = 64 << 20});
  Result result = session.execute("SELECT max(i, 2), count(*) FROM range(6000000) r(i)");
  EXPECT_THAT(result.fallbackReason, HasSubstr("Out of memory"));
  EXPECT_EQ(tools::TextResult(session, std::move(result)).rows().at(0),
            (tools::Row{"[5999999, 5999998]", "6000000"}));
}

TEST(ComputedStrings, AFullHeapAsksForNoMoreThanFits) {
  Session session({.target = "cpu", .threads = 2, .memoryLimitBytes = 6'000'000});
  session.execute("CREATE TABLE t AS SELECT i::VARCHAR AS s FROM range(49152) r(i)");
  const std::string sql = "SELECT s || s FROM t";
  const tools::TextResult actual(session, session.execute(sql, {Executor::Native}));
  EXPECT_TRUE(actual.rows() == tools::askDuckDb(session, sql).rows());
}

TEST(Parts, TakeALimitFromInsideASharedNode) {
  Session session({.target = "cpu", .threads = 2, .memoryLimitBytes = kLimit});
  session.execute("CREATE TABLE t AS SELECT i, hash(i) AS h FROM range(200000) r(i)");
  const std::string sql =
      "WITH s AS MATERIALIZED (SELECT h, count(*) AS n FROM (FROM t ORDER BY i LIMIT 150000) "
      "GROUP BY h) SELECT count(*), sum(a.n + b.n) FROM s a JOIN s b USING (h)";
  const tools::TextResult actual(session, session.execute(sql, {Executor::Native}));
  EXPECT_EQ(actual.rows().at(0), (tools::Row{"150000", "300000"}));
}

INSTANTIATE_TEST_SUITE_P(, UnderALimit, testing::Values("cpu", "gpu"),
                         [](const auto& test) { return *test.param == 'c' ? "Cpu" : "Gpu"; });

}  // namespace
}  // namespace kiln
