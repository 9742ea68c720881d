#include <gmock/gmock.h>

#include "Tests/Differential/Judge.h"
#include "Tests/Differential/Queries.h"
#include "Tests/Differential/Shrink.h"

namespace kiln::differential {
namespace {

using testing::HasSubstr;

class DifferentialTest : public testing::TestWithParam<const char*> {};

TEST_P(DifferentialTest, GeneratedQueriesAgreeWithDuckDb) {
  constexpr int kSeeds = 30;
  constexpr unsigned kQueries = 8;
  std::optional<Judge> judge;
  try {
    judge.emplace(SessionOptions{.target = GetParam()});
  } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }
  int compared = 0;
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    for (unsigned query = 0; query < kQueries; ++query) {
      const Case tested = generateCase({seed, query}, 35);
      const Finding finding = judge->judge(tested);
      EXPECT_FALSE(isFault(finding.verdict)) << finding.details << '\n' << tested.toTestFile();
      compared += finding.verdict < Verdict::FallsBack ? 1 : 0;
    }
  }
  EXPECT_GE(compared, kSeeds * kQueries * 9 / 10);
}

INSTANTIATE_TEST_SUITE_P(Targets, DifferentialTest, testing::Values("cpu", "gpu"),
                         [](const auto& info) { return info.index == 0 ? "Cpu" : "Gpu"; });

TEST(GeneratorTest, NumberDecidesTheCase) {
  EXPECT_EQ(generateCase({7, 3}, 50).toTestFile(), generateCase({7, 3}, 50).toTestFile());
  EXPECT_NE(generateCase({7, 3}, 50).query.str(), generateCase({7, 4}, 50).query.str());
}

TEST(JudgeTest, SeesADifference) {
  Judge judge({.target = "cpu"});
  Case tested{.tables = {{"t", 0, 1, {{"x"}}, {"125::TINYINT"}}}};
  tested.query = "SELECT round(x, 0) FROM t";
  EXPECT_EQ(judge.judge(tested).verdict, Verdict::SameRows);
  tested.query = "SELECT round(x, -1) FROM t";  // DuckDB wraps around.
  EXPECT_EQ(judge.judge(tested).verdict, Verdict::OnlyKilnFails);
  tested.query = "SELECT TRY(round(x, -1)) FROM t";
  EXPECT_EQ(judge.judge(tested).verdict, Verdict::OtherRows);
}

TEST(ShrinkTest, KeepsOnlyWhatFails) {
  Case large{
      .forced = "hash_joins replicas",
      .tables = {{"t0", 0, 1000, {{"a0"}, {"a1"}}, {"i", "-i"}}, {"t1", 0, 5, {{"b0"}}, {"i"}}}};
  const Sql column = ofSort(Sort::Small, "r.a1");
  large.query = sequence(
      "SELECT ", listWith(", ") << "r.a0" << ofSort(Sort::Int, sequence("abs(", column, ")")),
      " FROM t0 r", optionally(", t1"));
  const Case small = shrink(large, [](const Case& candidate) {
    const TableRecipe& table = candidate.tables[0];
    return candidate.query.str().find("a1") != std::string::npos && table.firstRow <= 700 &&
           table.endRow > 700 && candidate.forced.find("replicas") != std::string::npos;
  });
  EXPECT_EQ(small.query.str(), "SELECT r.a1 FROM t0 r");
  EXPECT_EQ(small.forced, "replicas");
  ASSERT_EQ(small.tables.size(), 1);
  EXPECT_THAT(small.toTestFile(), HasSubstr("SELECT\n  -i AS a1\nFROM range(700, 701)"));
}

}  // namespace
}  // namespace kiln::differential
