// Many threads on one runtime. `./dev sanitize thread ThreadTests` runs this under ThreadSanitizer.

#include <gmock/gmock.h>

#include <atomic>
#include <fstream>
#include <iterator>
#include <latch>
#include <numeric>
#include <random>
#include <thread>

#include "Examples/ArrowColumns.h"
#include "Tests/Embedding/Targets.h"

namespace kiln {
namespace {

using namespace dsl;

constexpr int kThreads = 16;
constexpr int kChunkRows = 300;

/// Tables are made of whole chunks, so every version of one has a known answer.
example::Batch chunk(int copies = 1) {
  std::vector<int64_t> keys;
  std::vector<std::string> labels;
  for (int row = 0; row < copies * kChunkRows; ++row) {
    keys.push_back(row % kChunkRows);
    labels.emplace_back(row % 3 == 0 ? "a" : "b");
  }
  return example::Batch().add("key", keys).add("label", labels);
}

void onAllThreads(const std::function<void(int thread)>& work) {
  std::latch ready(kThreads);
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      ready.arrive_and_wait();
      work(thread);
    });
  }
}

class ThreadTest : public RuntimeFixture {
 protected:
  /// The rows and the sum of the keys below the parameter, for each label.
  QueryPlan totals(const std::string& table) const {
    return QueryPlan::scan(table, {{"key", "BIGINT"}, {"label", "VARCHAR"}})
        .join(runtime().scan("fixed").select({col("key").as("known")}), col("key") == col("known"))
        .filter(col("key") < param(0, "BIGINT"))
        .groupBy({col("label")}, {count(), sum(col("key")).cast("BIGINT")})
        .orderBy({col("label")});
  }

  /// `limit` is a multiple of 3.
  static void expectWholeChunks(const RunResult& result, int64_t limit) {
    const auto rows = example::column<int64_t>(result, 1);
    const auto sums = example::column<int64_t>(result, 2);
    ASSERT_EQ(rows.size(), 2);
    const int64_t chunks = rows[0] / (limit / 3);
    EXPECT_THAT(rows, testing::ElementsAre(chunks * limit / 3, chunks * limit / 3 * 2));
    EXPECT_EQ(sums[0] + sums[1], chunks * limit * (limit - 1) / 2);
  }

  /// 10^10 pairs: it ends only when it is stopped.
  QueryPlan endless() const {
    runtime().registerTable("many", chunk(350));
    const QueryPlan many = runtime().scan("many");
    return many.as("a")
        .join(many.as("b"), (col("a.key") * col("b.key")) % 7 == 3)
        .join(many.as("c"), (col("a.key") * col("b.key") + col("c.key")) % 5 == 1)
        .groupBy({}, {count()});
  }
};

TEST_P(ThreadTest, QueryCancelRegisterAndDropAtOnce) {
  runtime().registerTable("fixed", chunk());
  const std::array<std::string, 2> tables{"t0", "t1"};
  for (const std::string& table : tables) runtime().registerTable(table, chunk());
  const std::array shared{runtime().prepare(totals(tables[0])),
                          runtime().prepare(totals(tables[1]))};
  const PreparedPlan runaway = runtime().prepare(endless());
  std::atomic<int> answers = 0;
  std::atomic<int> cancelled = 0;

  onAllThreads([&](int thread) {
    std::minstd_rand random(thread + 1);
    for (int round = 0; round < 24; ++round) {
      const size_t table = random() % tables.size();
      const auto limit = static_cast<int64_t>(3 * (1 + random() % (kChunkRows / 3)));
      RunOptions options{.parameters = {limit}};
      try {
        switch ((thread + round) % 8) {
          case 0:
            runtime().dropTable(tables[table]);
            runtime().registerTable(tables[table], chunk());
            continue;
          case 1:
            runtime().append(tables[table], chunk());
            continue;
          case 2: {
            RunHandle run = runaway.start();
            while (round % 2 == 0 && run.progress().rowsScanned == 0) std::this_thread::yield();
            run.cancel();
            EXPECT_THROW(run.get(), InterruptedError);
            ++cancelled;
            continue;
          }
          case 3: {
            RunHandle run = shared[table].start(std::move(options));
            if (round % 2 == 0) run.cancel();
            expectWholeChunks(run.get(), limit);
            break;
          }
          case 4:
            expectWholeChunks(runtime().prepare(totals(tables[table])).run(std::move(options)),
                              limit);
            break;
          case 5:
            options.streams.emplace(tables[table], chunk(2));
            [[fallthrough]];
          default:
            expectWholeChunks(shared[table].run(std::move(options)), limit);
        }
        ++answers;
      } catch (const InputError& error) {
        EXPECT_THAT(error.what(), testing::HasSubstr("There is no table"));
      } catch (const InterruptedError&) {
        EXPECT_EQ((thread + round) % 8, 3);
      }
    }
  });
  EXPECT_GE(answers, kThreads * 3);  // Those over streams at least.
  EXPECT_EQ(cancelled, kThreads * 3);
}

TEST_P(ThreadTest, NoAppendIsLost) {
  runtime().registerTable("t", chunk());
  onAllThreads([&](int) { runtime().append("t", chunk()); });
  const RunResult result = runtime().prepare(runtime().scan("t").groupBy({}, {count()})).run();
  EXPECT_THAT(example::column<int64_t>(result, 0),
              testing::ElementsAre((kThreads + 1) * kChunkRows));
}

TEST_P(ThreadTest, ThreadsShareTheLoadingOfLargeColumns) {
  runtime().registerTable("fixed", chunk());
  runtime().registerTable("t", chunk(1000));
  const QueryPlan plan = totals("t");
  onAllThreads(
      [&](int) { expectWholeChunks(runtime().prepare(plan).run({.parameters = {30}}), 30); });
}

TEST_P(ThreadTest, ATimeoutStopsOnlyItsOwnRun) {
  runtime().registerTable("fixed", chunk());
  const PreparedPlan runaway = runtime().prepare(endless());
  const PreparedPlan quick = runtime().prepare(totals("fixed"));
  onAllThreads([&](int thread) {
    if (thread % 4 == 0) {
      EXPECT_THROW(runaway.run({.timeoutSeconds = 0.05}), TimeoutError);
    } else {
      for (int i = 0; i < 20; ++i) expectWholeChunks(quick.run({.parameters = {9}}), 9);
    }
  });

  std::ifstream maps("/proc/self/maps");
  EXPECT_THAT(std::string(std::istreambuf_iterator<char>(maps), {}),
              testing::Not(testing::HasSubstr("libduckdb")));
}

ON_BOTH_TARGETS(ThreadTest);

}  // namespace
}  // namespace kiln
