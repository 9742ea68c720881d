// A session and a runtime on one engine.

#include "Examples/ArrowColumns.h"
#include "Tests/Embedding/Oracle.h"
#include "kiln/Session.h"

namespace kiln {
namespace {

class SharingTest : public OracleFixture {
 protected:
  static example::Batch someNumbers(int first, size_t count) {
    return example::Batch().add("x", device::countFrom(first, count));
  }

  static int64_t sumBySql(Session& session, Executor executor = Executor::Native) {
    const Result result = session.execute("SELECT sum(x)::BIGINT FROM t", {.executor = executor});
    return *static_cast<const int64_t*>(result.batches[0]->children[0]->buffers[1]);
  }

  int64_t sumByPlan() const {
    const QueryPlan plan = runtime().scan("t").groupBy({}, {dsl::sum(dsl::col("x"))});
    return std::stoll(textOf(runtime().prepare(plan).run()).at(0));
  }
};

TEST_P(SharingTest, ATableIsRegisteredOnceAndResidentOnce) {
  constexpr int64_t kRows = 4'000'000;
  int loads = 0;
  Session session(runtime(),
                  {.onLoadProgress = [&](auto, auto, auto, bool done) { loads += done; }});
  const uint64_t idle = session.peakMemoryBytes();
  std::vector<int> values = device::countFrom(0, kRows);
  std::swap(values.front(), values.back());  // Row numbers would need no copy on a GPU.
  runtime().registerTable("t", example::Batch().add("x", values));

  EXPECT_EQ(sumByPlan(), kRows * (kRows - 1) / 2);
  const uint64_t oneCopy = session.peakMemoryBytes() - idle;
  EXPECT_GE(oneCopy, kRows * 4);
  EXPECT_EQ(sumBySql(session), kRows * (kRows - 1) / 2);
  EXPECT_EQ(loads, 0);
  EXPECT_LT(session.peakMemoryBytes() - idle, oneCopy + kRows);
}

TEST_P(SharingTest, SqlFollowsWhatTheRuntimeDoes) {
  Session session(runtime());
  runtime().registerTable("t", someNumbers(1, 3));
  EXPECT_EQ(sumBySql(session), 6);
  runtime().append("t", someNumbers(10, 1));
  runtime().append("t", someNumbers(20, 1));
  EXPECT_EQ(sumBySql(session), 36);
  EXPECT_EQ(sumBySql(session, Executor::DuckDb), 36);

  session.execute("BEGIN");
  runtime().registerTable("t", someNumbers(5, 1));
  EXPECT_EQ(sumBySql(session), 5);
  session.execute("ROLLBACK");
  EXPECT_EQ(sumBySql(session), 5);

  runtime().dropTable("t");
  EXPECT_THROW(sumBySql(session), MissingTableError);
}

TEST_P(SharingTest, PlansFollowWhatASessionDoes) {
  Session session(runtime());
  Session other(runtime());
  const auto table = [](int value) {
    return SessionTable(ArrowInput(someNumbers(value, 1)).takeFromHost());
  };
  session.registerTable("t", table(1));
  EXPECT_EQ(sumByPlan(), 1);

  session.execute("BEGIN");
  session.registerTable("t", table(2));
  EXPECT_EQ(sumBySql(other), 2);
  session.execute("ROLLBACK");
  EXPECT_EQ(sumByPlan(), 1);
  EXPECT_EQ(sumBySql(other), 1);

  other.execute("DROP TABLE t");
  EXPECT_THROW(sumByPlan(), InputError);
  EXPECT_THROW(sumBySql(session), MissingTableError);
}

ON_BOTH_TARGETS(SharingTest);

}  // namespace
}  // namespace kiln
