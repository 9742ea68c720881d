#include "kiln/bench/Floor.h"

#include "Tests/Device/Fixtures.h"
#include "kiln/Session.h"

namespace kiln::bench {
namespace {

using Traffic = device::TargetFixture;

TEST_P(Traffic, FollowsTheBytesAndTheOrderOfKeys) {
  constexpr double kRows = 400'000;
  Session session({.target = onGpu() ? "gpu" : "cpu"});
  session.execute("CREATE TABLE d AS SELECT i AS k, hash(i) % 1000000 AS v FROM range(50000) r(i)");
  session.execute(R"(CREATE TABLE f AS SELECT hash(i)::DOUBLE AS x, i // 8 AS ordered,
                            (hash(i) % 50000)::BIGINT AS shuffled FROM range(400000) r(i))");

  const QueryTraffic scan = session.traffic("SELECT max(x) FROM f");
  EXPECT_NEAR(static_cast<double>(scan.bytes()), 8 * kRows, 0.4 * kRows);
  EXPECT_LT(scan.randomAccesses(), 0.05 * kRows);

  const std::string runs = "SELECT ordered FROM f GROUP BY ordered HAVING max(x) < 1e18";
  EXPECT_THAT(session.explain(runs), testing::HasSubstr("each run of equal keys"));
  EXPECT_EQ(session.traffic(runs).randomAccesses(), 0);

  const auto accesses = [&](const std::string& key) {
    return static_cast<double>(
        session.traffic("SELECT max(v + x) FROM f JOIN d ON k = " + key).randomAccesses());
  };
  EXPECT_LT(accesses("ordered"), 0.1 * kRows);
  EXPECT_THAT(accesses("shuffled"),
              testing::AllOf(testing::Gt(0.9 * kRows), testing::Lt(2.2 * kRows)));
}

ON_BOTH_TARGETS(Traffic);

TEST(Floors, AddThePipelinesEachAtItsLargerCost) {
  const MemoryRates rates{1e9, {{1000, 4e6}, {2000, 1e6}, {4000, 2e6}}, {{1000, 1e3}}};
  const QueryTraffic traffic{{{3'000'000, {{1500, 4000}}},  // 3 ms of bytes, 1 ms of reads.
                              {1'000'000, {{2500, 4000}, {10, 5, true}}}}};  // 1 ms; 2 and 5.
  EXPECT_DOUBLE_EQ(rates.floorMs(traffic), 10);
}

}  // namespace
}  // namespace kiln::bench
