#include <map>
#include <thread>

#include "Tests/Device/Fixtures.h"
#include "kiln/bench/Harness.h"

namespace kiln::bench {
namespace {

using Verdict = Measurement::Verdict;

class Searches : public device::TargetFixture {
 protected:
  /// Variant `v` naps for that many milliseconds, and writes 1; but 13 writes 2, and 14 nothing.
  std::map<std::string, Measurement> search(const std::vector<Axis>& axes, Search::Kind kind) {
    Harness harness(target(), {.hot = false, .warmUpSeconds = 0, .minSamples = 6, .maxSamples = 6});
    const device::Buffer shared = allocate<uint8_t>(4);
    const auto body = [&](State& state) {
      const int64_t v = state.number("v");
      const auto run = [&](const device::Stream& stream) {
        order_.push_back(v);
        if (v != 14) stream.fill(shared, v == 13 ? 2 : 1);
        stream.enqueue([v] { std::this_thread::sleep_for(std::chrono::milliseconds(v)); });
      };
      if (v != 15) state.measure({.run = run, .outputs = {{shared}}});
    };
    harness.run({"nap", axes, body}, {kind, {"v"}});
    table_ = harness.report().table();
    std::map<std::string, Measurement> rows;
    for (const Measurement& row : harness.report().measurements)
      EXPECT_TRUE(rows.emplace(row.parameters.label(), row).second);
    return rows;
  }

  std::vector<int64_t> order_;
  std::string table_;
};
ON_BOTH_TARGETS(Searches);

TEST_P(Searches, TuningDropsLosersEarlyAndRefusesWrongOutputs) {
  const auto rows =
      search({Axis::parse("n=1,2"), Axis::parse("v=40,0,13,14,15,oops,80")}, Search::Kind::Tune);
  EXPECT_EQ(rows.size(), 12U);
  for (const std::string n : {"n=1", "n=2"}) {
    EXPECT_EQ(rows.at(n + " v=0").verdict, Verdict::Best);
    EXPECT_EQ(rows.at(n + " v=0").cold->samples, 6U);
    EXPECT_EQ(rows.at(n + " v=40").verdict, Verdict::Dropped);
    EXPECT_EQ(rows.at(n + " v=80").cold->samples, 1U);
    EXPECT_THAT(rows.at(n + " v=13").error,
                testing::HasSubstr("differs from that of " + n +
                                   " v=40: 4 of 4 values are wrong; element 0 is 2"));
    EXPECT_THAT(rows.at(n + " v=14").error, testing::HasSubstr("is 255, not 1"));
    EXPECT_THAT(rows.at(n + " v=oops").error, testing::HasSubstr("oops"));
    EXPECT_THAT(table_, testing::HasSubstr("Best: nap " + n + " v=0 at"));
  }
}

TEST_P(Searches, ComparingInterleavesTheSamples) {
  const auto rows = search({Axis::parse("v=0,13,15,40")}, Search::Kind::Compare);
  EXPECT_EQ(rows.size(), 3U);
  EXPECT_EQ(rows.at("v=0").verdict, Verdict::Baseline);
  EXPECT_GT(rows.at("v=40").ratio, 1);
  EXPECT_NE(rows.at("v=13").error, "");
  EXPECT_THAT(std::vector(order_.end() - 8, order_.end()),
              testing::ElementsAre(0, 40, 40, 0, 0, 40, 40, 0));
}

TEST_P(Searches, NeedTheirAxes) {
  EXPECT_ERROR(search({Axis::parse("n=1")}, Search::Kind::Tune), InputError,
               "no parameter v. It has: n");
  EXPECT_ERROR(search({Axis::parse("v=0..99:+1")}, Search::Kind::Compare), InputError, "tune them");
}

}  // namespace
}  // namespace kiln::bench
