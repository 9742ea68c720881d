// The host's aggregates, and its functions of text and NULLs, from plans and from SQL.

#include <boost/scope/scope_exit.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "Shared/Forced.h"
#include "Shared/PrivateFolder.h"
#include "Shared/Text.h"
#include "Tests/Embedding/Oracle.h"
#include "kiln/Session.h"

namespace kiln {

std::string_view functionsBitcode();

namespace {

using namespace dsl;

struct SampleCode {
  std::string code{functionsBitcode()};
  BitcodeFunction repeated{"repeated", code, {"VARCHAR", "INTEGER"}, "VARCHAR"};
  BitcodeFunction firstByte{"firstByte", code, {"VARCHAR", "INTEGER"}, "VARCHAR"};
  BitcodeFunction isPalindrome{"isPalindrome", code, {"VARCHAR"}, "BOOLEAN"};
  BitcodeFunction lengthOr{"lengthOr", code, {"VARCHAR", "INTEGER"}, "INTEGER", true};
  BitcodeFunction halved{"halved", code, {"DECIMAL(9,2)"}, "DECIMAL(4,2)"};
  BitcodeFunction negated{"negated", code, {"TINYINT"}, "TINYINT"};
  BitcodeAggregate weighted{"weighted", code, {"DOUBLE", "INTEGER"}, "DOUBLE", 24};
  BitcodeAggregate lowest{"lowest", code, {"INTEGER"}, "INTEGER", 4};
  BitcodeAggregate spread{"spread", code, {"BIGINT"}, "BIGINT", 24};
  BitcodeAggregate endings{"endings", code, {"VARCHAR"}, "VARCHAR", 256};

  void registerWith(auto& owner) const {
    for (const auto* each : {&repeated, &firstByte, &isPalindrome, &lengthOr, &halved, &negated})
      owner.registerFunction(*each);
    for (const auto* each : {&weighted, &lowest, &spread, &endings}) owner.registerAggregate(*each);
  }
};

/// SQL that calls the host's code, and SQL that gives the same without.
struct Equivalent {
  std::string own;
  std::string builtIn;
};

/// The three aggregates of numbers, each followed by `clause`.
Equivalent aggregatesWith(const std::string& clause = "") {
  const auto of = [&](std::string_view call) { return concat(call, ' ', clause); };
  return {concat(of("weighted(x, w)"), ", ", of("lowest(w)"), ", ", of("spread(x)")),
          concat(of("sum(x * w)"), " / nullif(", of("sum(w + 0 * x)"), ", 0) + ",
                 of("count(x * w)"), ", ", of("min(w)"), ", (1000 * (", of("max(x)"), " - ",
                 of("min(x)"), ") + ", of("sum(x)"), ")::BIGINT")};
}

class UserCodeTest : public OracleFixture {
 protected:
  Session open(int rows, uint64_t memoryLimitBytes = 0) const {
    Session session(
        {.target = options().target, .threads = 4, .memoryLimitBytes = memoryLimitBytes});
    sample_.registerWith(session);
    session.execute(concat(R"(
      CREATE TABLE t AS SELECT i, i // 3 AS sorted, i % 5 AS few, i * 7919 % 3001 AS several,
        hash(i // 2) AS sparse, nullif(i * 31 % 1009 - 500, 7) AS x, nullif(i % 11 - 2, 3)::INTEGER AS w,
        CASE WHEN i % 13 <> 0 THEN (i % 1000)::VARCHAR END AS s
      FROM range()",
                           rows, ") r(i)"));
    return session;
  }

  static RowTexts sortedRows(Result result) {
    RowTexts rows = textOf({std::move(result.schema), std::move(result.batches)});
    std::ranges::sort(rows);
    return rows;
  }

  static RowTexts ask(Session& session, const std::string& sql,
                      Executor executor = Executor::Auto) {
    return sortedRows(session.execute(sql, {.executor = executor}));
  }

  static void expectEquivalent(Session& session, const Equivalent& values, const std::string& rest,
                               Executor executor = Executor::Strict) {
    SCOPED_TRACE(concat(values.own, ' ', rest));
    const RowTexts expected =
        ask(session, concat("SELECT ", values.builtIn, ' ', rest), Executor::DuckDb);
    EXPECT_FALSE(expected.empty());
    EXPECT_EQ(ask(session, concat("SELECT ", values.own, ' ', rest), executor), expected);
  }

  const SampleCode sample_;
};

const Equivalent kScalars{
    "repeated(s, (i % 40)::INTEGER), firstByte(s, 1), isPalindrome(s), lengthOr(s, w), "
    "lengthOr(NULL, 4), halved((w * 0.02)::DECIMAL(9,2)), negated(w::TINYINT)",
    "repeat(s, i % 40), nullif(s[2], ''), s = reverse(s), coalesce(length(s)::INTEGER, w), 4, "
    "(w * 0.01)::DECIMAL(4,2), -w::TINYINT"};

const Equivalent kEndings{"endings(s || few)",
                          "list_aggr(list_sort(list(DISTINCT few::VARCHAR) FILTER (s NOT NULL)), "
                          "'string_agg', '')"};

TEST_P(UserCodeTest, TheBuilderAndItsJsonCallThem) {
  sample_.registerWith(runtime());
  expectSame(items().select({call(sample_.repeated, {col("label"), col("kind") * 30}),
                             call(sample_.lengthOr, {col("label"), col("kind")})}),
             "SELECT repeat(label, kind * 30), coalesce(strlen(label)::INTEGER, kind) FROM items");
  expectSame(
      items().groupBy({col("flag")},
                      {aggregate(sample_.lowest, {col("tiny")}).where(col("id") > 8) + 1,
                       aggregate(sample_.spread, {col("kind")}).distinct(),
                       aggregate(sample_.endings, {col("label")})}),
      "SELECT flag, min(tiny::INTEGER) FILTER (id > 8) + 1, "
      "(1000 * (max(kind) - min(kind)) + sum(DISTINCT kind))::BIGINT, "
      "list_aggr(list_sort(list(DISTINCT label[-1])), 'string_agg', '') FROM items GROUP BY 1");
  const Expression::Over recent{
      .orderBy = {col("id")}, .unit = FrameUnit::Rows, .start = preceding(3)};
  expectSame(items().select({col("id"), aggregate(sample_.lowest, {col("tiny")}).over(recent)}),
             "SELECT id, min(tiny::INTEGER) OVER (ORDER BY id ROWS 3 PRECEDING) FROM items");
}

TEST_P(UserCodeTest, ScalarsGiveTheSameInKilnAndInDuckDb) {
  const boost::scope::scope_exit unforce([] { force(""); });
  for (const char* forced : {"", "plain_strings tuned_code"}) {
    force(forced);
    Session session = open(20'000);
    expectEquivalent(session, kScalars, "FROM t");
    expectEquivalent(session, kScalars, "FROM t", Executor::DuckDb);
    expectEquivalent(session, {"repeated(s, 30)", "repeat(s, 30)"}, ", count(*) FROM t GROUP BY 1");
  }
}

TEST_P(UserCodeTest, AggregatesUseEveryKindOfGrouping) {
  const boost::scope::scope_exit unforce([] { force(""); });
  Session session = open(40'000);
  for (const char* forced : {"tuned_code", "shared_groups replicas", "hash_groups low_estimates",
                             "prefetching wide_sums"}) {
    SCOPED_TRACE(forced);
    force(forced);
    session.execute("SET VARIABLE outdates_plans = 1");
    expectEquivalent(session, aggregatesWith(), "FROM t");
    for (const char* key : {"sorted", "few", "several", "sparse", "s"})
      expectEquivalent(session, aggregatesWith(), concat("FROM t GROUP BY ", key));
  }
}

TEST_P(UserCodeTest, AggregatesGoWhereverBuiltInOnesDo) {
  Session session = open(6000);
  expectEquivalent(session, aggregatesWith(), "FROM t WHERE x > 9999");
  expectEquivalent(session, aggregatesWith("FILTER (i % 3 = 0)"),
                   "FROM t GROUP BY ROLLUP (few, w)");
  expectEquivalent(session, aggregatesWith(),
                   "FROM range(9) r(few) LEFT JOIN t USING (few) GROUP BY few");
  for (const char* window : {"OVER (PARTITION BY few)", "OVER (PARTITION BY few ORDER BY i)",
                             "OVER (ORDER BY i ROWS BETWEEN 300 PRECEDING AND 2 FOLLOWING)"}) {
    expectEquivalent(session, aggregatesWith(window), "FROM t");
  }
  expectEquivalent(session, {"lowest(w ORDER BY x)", "min(w)"}, "FROM t GROUP BY few");
  for (const char* rest : {"FROM t", "FROM t GROUP BY several", "FROM t GROUP BY sparse"})
    expectEquivalent(session, kEndings, rest);
}

TEST_P(UserCodeTest, AggregatesRunInPartsUnderAMemoryLimit) {
  constexpr uint64_t kLimit = 16 << 20;
  Session session = open(600'000, kLimit);
  const auto summed = [](const std::string& values) {
    return concat("count(*), sum(hash(a, b, c)) FROM (SELECT ", values);
  };
  const Equivalent values{summed(aggregatesWith().own), summed(aggregatesWith().builtIn)};
  const std::string rest = "FROM t GROUP BY sparse) v(a, b, c)";
  expectEquivalent(session, values, rest);
  EXPECT_THAT(session.explain(concat("SELECT ", values.own, ' ', rest), {.analyze = true}),
              testing::HasSubstr("hash partitions"));
  expectEquivalent(session, aggregatesWith(),
                   "FROM t JOIN (SELECT sparse, i AS j FROM t) USING (sparse)");
  EXPECT_LE(session.peakMemoryBytes(), kLimit);
}

TEST_P(UserCodeTest, DuckDbRunsThemInFallbacksAndDelegatedParts) {
  Session session = open(300'000);
  for (const char* rest : {"FROM t", "FROM t WHERE x > 9999", "FROM t GROUP BY several"}) {
    expectEquivalent(session, aggregatesWith(), rest, Executor::DuckDb);
    expectEquivalent(session, kEndings, rest, Executor::DuckDb);
  }
  expectEquivalent(session, {"sha1(repeated(s, w + 2))", "sha1(repeat(s, w + 2))"},
                   "FROM t WHERE i < 99", Executor::Native);
  expectEquivalent(session, aggregatesWith(),
                   ", approx_count_distinct(few) FROM t GROUP BY several", Executor::Native);

  const Result fallen = session.execute("SELECT lowest(w) FROM t GROUP BY s COLLATE nocase = '5'");
  EXPECT_FALSE(fallen.native);
  session.execute("UPDATE t SET s = repeated(s, 2) WHERE i = 12");
  EXPECT_THAT(ask(session, "SELECT s FROM t WHERE i = 12"), testing::ElementsAre("1212"));
}

TEST_P(UserCodeTest, DuckDbIsNotGivenAnAggregateThatItWouldCorrupt) {
  Session session = open(100);
  session.execute("CREATE VIEW v AS SELECT lowest(w) FILTER (i > 0) OVER () AS least FROM t");
  EXPECT_THAT(ask(session, "SELECT DISTINCT least FROM v"), testing::ElementsAre("-2"));
  for (const char* sql : {"FROM v", "SELECT lowest(w ORDER BY x) FROM t", "FROM query('FROM v')",
                          "CREATE TABLE copied AS FROM v", "PREPARE p AS FROM v"}) {
    EXPECT_ERROR(ask(session, sql, Executor::DuckDb), UnsupportedError,
                 "Only Kiln can run the aggregate");
  }
}

TEST_P(UserCodeTest, BadOutcomesFailTheQuery) {
  Session session = open(100);
  for (const Executor executor : {Executor::Strict, Executor::DuckDb}) {
    EXPECT_ERROR(ask(session, "SELECT halved((i * 0.01)::DECIMAL(9,2)) FROM t", executor), Error,
                 "The function halved failed");
    EXPECT_ERROR(ask(session, "SELECT halved((i * 20)::DECIMAL(9,2)) FROM t", executor), Error,
                 "beyond DECIMAL(4,2)");
    EXPECT_ERROR(ask(session, "SELECT firstByte('é' || s, 0) FROM t", executor), Error,
                 "not UTF-8");
    EXPECT_ERROR(ask(session, "SELECT repeated(s, -1) FROM t", executor), Error, "negative length");
    EXPECT_ERROR(ask(session, "SELECT endings(s || 'é') FROM t", executor), Error, "not UTF-8");
  }
  expectEquivalent(session,
                   {"try(halved((i * 0.01)::DECIMAL(9,2)))",
                    "CASE WHEN i % 2 = 0 THEN (i * 0.005)::DECIMAL(4,2) END"},
                   "FROM t");
}

TEST_P(UserCodeTest, SqlFollowsItsRuntimeAndKeepsANamesTypes) {
  const auto constant = [](const std::string& name, const std::string& type, int value) {
    return BitcodeFunction{
        name, concat("define i64 @", name, "(i64) { ret i64 ", value, " }"), {"BIGINT"}, type};
  };
  Session session(runtime());
  Session other = session.connect();
  const std::string sql = "SELECT f(i) FROM range(1) r(i)";
  runtime().registerFunction(constant("f", "BIGINT", 1));
  EXPECT_THAT(ask(session, sql, Executor::Strict), testing::ElementsAre("1"));
  other.registerFunction(constant("f", "BIGINT", 2));
  EXPECT_THAT(ask(session, sql, Executor::Strict), testing::ElementsAre("2"));
  EXPECT_THAT(ask(session, sql, Executor::DuckDb), testing::ElementsAre("2"));

  EXPECT_ERROR(session.registerFunction(constant("f", "UBIGINT", 3)), InputError, "other types");
  EXPECT_THAT(ask(session, sql), testing::ElementsAre("2"));
  runtime().registerFunction(constant("f", "UBIGINT", 3));
  EXPECT_ERROR(ask(session, sql), Error, "registered again with other types");

  for (const char* taken : {"abs", "SHA1", "nullif", "partition_of"})
    EXPECT_ERROR(session.registerFunction(constant(taken, "BIGINT", 4)), InputError, "already");
  runtime().registerFunction(constant("abs", "BIGINT", 4));
  EXPECT_THAT(ask(session, "SELECT abs(i) FROM range(1) r(i)"), testing::ElementsAre("0"));
}

TEST_P(UserCodeTest, BadAggregatesAreRefusedWhenRegistered) {
  const auto registerAs = [&](std::string name, std::vector<std::string> parameters, size_t bytes) {
    runtime().registerAggregate(
        {std::move(name), sample_.code, std::move(parameters), "DOUBLE", bytes});
  };
  EXPECT_ERROR(registerAs("weighted", {"DOUBLE", "INTEGER"}, 0), InputError, "from 1 to 256 bytes");
  EXPECT_ERROR(registerAs("weighted", {"DOUBLE", "INTEGER"}, 257), InputError,
               "from 1 to 256 bytes");
  EXPECT_ERROR(registerAs("weighted", {"DOUBLE", "INTEGER"}, 16), InputError,
               "more than the 16 bytes");
  EXPECT_ERROR(registerAs("weighted", {"DOUBLE"}, 24), InputError,
               "weighted_update is `void (ptr, double, i32)`");
  EXPECT_ERROR(registerAs("absent", {"DOUBLE"}, 8), InputError, "absent_merge defines no function");
  EXPECT_THAT(
      runtime().whyUnsupported(kinds().groupBy({}, {aggregate(sample_.spread, {col("kind")})})),
      testing::Optional(testing::HasSubstr("No aggregate spread(BIGINT) -> BIGINT")));
}

bool ptxasAccepts(const std::string& arguments) {
  // NOLINTNEXTLINE(bugprone-command-processor): the arguments are this file's own.
  return std::system(concat("ptxas ", arguments).c_str()) == 0;
}

TEST_P(UserCodeTest, TheirPtxAssembles) {
  if (onGpu() || !ptxasAccepts("--version >/dev/null 2>&1"))
    GTEST_SKIP() << "It is for a machine that has ptxas and no GPU";
  Session session = open(40'000);
  const PrivateFolder folder(std::filesystem::temp_directory_path() / "kiln-ptx-");
  const std::string file = folder.path() / "kernel.ptx";
  const std::string numbers = aggregatesWith().own + " FROM t";
  for (const std::string& values :
       {kScalars.own + " FROM t", numbers, numbers + " GROUP BY few", numbers + " GROUP BY sparse",
        aggregatesWith("OVER (ORDER BY i ROWS 300 PRECEDING)").own + " FROM t",
        kEndings.own + " FROM t GROUP BY several"}) {
    const std::string all =
        session.explain("SELECT " + values, {.emit = ExplainOptions::Emit::Ptx, .arch = "sm_75"});
    for (size_t start = 0, end = 0; start < all.size(); start = end) {
      end = all.find("// kernel ", start + 1);
      std::ofstream(file) << all.substr(start, end - start);
      EXPECT_TRUE(ptxasAccepts("-arch=sm_90 -O0 -o /dev/null " + file)) << values;
    }
  }
}

ON_BOTH_TARGETS(UserCodeTest);

}  // namespace
}  // namespace kiln
