#include "QueryEngine/Execution/Prepare.h"
#include "QueryEngine/Sql/Frontend.h"
#include "QueryEngine/Target/Backend.h"
#include "Shared/Forced.h"
#include "Tests/Session/SessionFixture.h"
#include "kiln/KernelCache.h"

namespace kiln {
namespace {

Backend::CacheCounts compilesOf(const std::string& query, bool mayRunOnce = true, int runs = 0,
                                bool awaits = true) {
  const StopToken never;
  Frontend frontend("", 1);
  frontend.run(Statement("CREATE TABLE few AS SELECT range AS i FROM range(5000)"), never);
  frontend.run(Statement("CREATE TABLE many AS SELECT range AS i FROM range(600000)"), never);
  BoundQuery bound = frontend.bind(Statement(query), never);
  const auto toolchain =
      std::make_shared<Toolchain>(openDevice(TargetKind::Cpu, 0, std::make_shared<ThreadPool>(1)));
  const auto prepared = prepareQuery(
      {.plan = std::move(bound.plan), .tables = std::move(bound.tables), .mayRunOnce = mayRunOnce},
      toolchain, never);
  for (int run = 0; run < runs; ++run) prepared->run(never);
  if (awaits) awaitKernelTuning();
  return toolchain->backend->cacheCounts();
}

TEST(FirstTierTest, IsQuickOnlyForLittleWorkThatMayRunOnce) {
  const std::string small = "SELECT i % 7, sum(i) FROM few GROUP BY 1";
  EXPECT_EQ(compilesOf(small).compiles, 0U);
  EXPECT_EQ(compilesOf(small, false).quickCompiles, 0U);
  for (const char* large : {"SELECT sum(range) FROM range(100000000)",
                            "SELECT count(*) FROM few a, few b WHERE a.i * b.i = 91"}) {
    EXPECT_EQ(compilesOf(large).quickCompiles, 0U) << large;
  }
}

TEST(FirstTierTest, ASecondRunHasEveryKernelTuned) {
  const std::string query = "SELECT i % 7, sum(i) FROM few WHERE i < 99 GROUP BY 1";
  const Backend::CacheCounts counts = compilesOf(query, true, 2);
  EXPECT_GT(counts.quickCompiles, 0U);
  EXPECT_EQ(counts.compiles, counts.quickCompiles);
}

TEST(FirstTierTest, OverMoreRowsOnlyTheFirstRunIsQuick) {
  const std::string query = "SELECT sum(i) FROM many WHERE i % 1000 = 3";
  EXPECT_EQ(compilesOf(query).compiles, 0U);
  const Backend::CacheCounts counts = compilesOf(query, true, 2, false);
  EXPECT_GT(counts.quickCompiles, 0U);
  EXPECT_EQ(counts.compiles, counts.quickCompiles);
}

using TierChangeTest = SessionFixture;

TEST_F(TierChangeTest, ChangesNoBitOfAResult) {
  run("CREATE TABLE t AS SELECT range AS i, sin(range) * 1e9 AS x, sqrt(range)::FLOAT AS y, "
      "'row ' || range AS s FROM range(100000)");
  const std::string query =
      "SELECT i % 3 AS k, sum(x * y + x), avg(x / 7), stddev(x), corr(x, y), max(exp(y / 99)), "
      "sum(i::HUGEINT * i * i // 11), min(upper(s)) FROM t WHERE s LIKE '%1_3%' GROUP BY k "
      "ORDER BY k";
  const std::string first = native(query);
  EXPECT_EQ(native(query), first);
  awaitKernelTuning();
  EXPECT_EQ(native(query), first);
}

TEST_F(TierChangeTest, LosesNoRowInTheMiddleOfALongScan) {
  force("quick_code");
  const std::string sums = native(
      "SELECT count(*), sum(range), sum(length(range::VARCHAR)) FROM range(1000000, 10000000)");
  force("");
  EXPECT_EQ(sums, "9000000,49499995500000,63000000");
}

}  // namespace
}  // namespace kiln
