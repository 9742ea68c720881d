#include <future>
#include <thread>

#include "Tests/Session/SessionFixture.h"

namespace kiln {
namespace {

using Stage = StatementProgress::Stage;

class OptionsTest : public SessionFixture {
 protected:
  void reopen(SessionOptions options) {
    session = Session({.target = "cpu"});
    options.target = "cpu";
    session = Session(std::move(options));
  }

  /// Runs a slow statement until it has some share of `stage` done.
  StatementProgress progressOf(const std::string& statement, Executor executor, Stage stage) {
    auto running = std::async(std::launch::async, [&] {
      EXPECT_THROW(session.execute(statement, {.executor = executor, .timeoutSeconds = 60}),
                   InterruptedError);
    });
    StatementProgress seen;
    while ((seen.stage != stage || seen.share.value_or(0) == 0) &&
           running.wait_for(std::chrono::milliseconds(1)) != std::future_status::ready) {
      seen = session.progress();
    }
    session.interrupt();
    return seen;
  }

  const std::string file = folder / "t.db";
};

TEST_F(OptionsTest, AReadOnlyDatabaseRunsQueriesNativelyAndTakesNoChange) {
  reopen({.database = file});
  run("CREATE TABLE t AS SELECT i FROM range(10) r(i)");
  EXPECT_THROW(Session({.target = "cpu", .database = file, .readOnly = true}), InputError);
  reopen({.database = file, .readOnly = true});
  EXPECT_THROW(run("INSERT INTO t SELECT i + 1 FROM t"), InputError);
  EXPECT_THROW(session.connect().execute("DROP TABLE t"), InputError);
  EXPECT_THROW(Session({.target = "cpu", .database = file}), InputError);
  const std::string csv = quoteString(folder / "t.csv");
  run("CREATE TEMP TABLE u AS SELECT i * 2 AS i FROM t; COPY u TO " + csv);
  EXPECT_EQ(native(concat("SELECT sum(i) FROM t JOIN read_csv(", csv, ") USING (i)")), "20");
}

TEST_F(OptionsTest, ReadOnlyCreatesNoFile) {
  EXPECT_THROW(reopen({.database = file, .readOnly = true}), InputError);
  EXPECT_FALSE(std::filesystem::exists(file));
}

TEST_F(OptionsTest, SettingsHoldFromTheStart) {
  reopen({.settings = {{"Threads", "1"},
                       {"default_order", "desc"},
                       {"temp_directory", folder / "spill"},
                       {"enable_external_access", "false"}}});
  EXPECT_EQ(session.deviceName(), "CPU (1 thread)");
  EXPECT_EQ(native("SELECT i FROM range(3) r(i) ORDER BY i LIMIT 1"), "2");
  EXPECT_FALSE(std::filesystem::is_empty(folder / "spill"));
  EXPECT_THROW(run("COPY (SELECT 1) TO " + quoteString(folder / "t.csv")), InputError);
  EXPECT_THROW(reopen({.settings = {{"no_such_setting", "1"}}}), InputError);
  EXPECT_THROW(reopen({.settings = {{"threads", "many"}}}), InputError);
}

TEST_F(OptionsTest, AnotherThreadSeesProgress) {
  reopen({.tracksProgress = true});
  EXPECT_EQ(session.progress().stage, Stage::Idle);
  run("CREATE TABLE t AS SELECT i FROM range(2000000) r(i)");
  const StatementProgress native = progressOf(
      "SELECT count(*) FROM t a, (SELECT DISTINCT i // 2 AS i FROM t) b WHERE xor(a.i, b.i) % 7 = "
      "1",
      Executor::Native, Stage::Running);
  EXPECT_EQ(native.stage, Stage::Running);
  EXPECT_GT(native.share.value_or(0), 0);
  EXPECT_LT(native.share.value_or(1), 1);
  const StatementProgress foreign = progressOf("SELECT max(md5(repeat(i::VARCHAR, 500))) FROM t",
                                               Executor::DuckDb, Stage::InDuckDb);
  EXPECT_EQ(foreign.text, "Running in DuckDB");
  EXPECT_GT(foreign.share.value_or(0), 0);
}

TEST_F(OptionsTest, AStreamsProgressFollowsItsRows) {
  const Result result = session.stream("SELECT i * 2 FROM range(50000000) r(i)");
  double before = 0;
  for (uint64_t rows = 0; rows < 25'000'000; rows += result.more->next()->length) {
    const double share = session.progress().share.value_or(0);
    EXPECT_GE(share, before);
    before = share;
  }
  EXPECT_NEAR(before, 0.7, 0.25);
}

TEST(ScriptTest, KnowsItsLinesAndParameters) {
  EXPECT_EQ(splitScript("-- a\nSELECT 'x\ny'; SELECT 2;\n\n/* b\n*/ SELECT").lines,
            (std::vector<size_t>{2, 3, 6}));
  const ScriptError placed = placeInScript("Wrong\n\nLINE 2: a b\n          ^", 10);
  EXPECT_EQ(placed.line, 11);
  EXPECT_EQ(placed.message, "Wrong\n\nLINE 11: a b\n           ^");
  EXPECT_EQ(placeInScript("Could not convert '\nLINE 2: '", 10).line, 10);
  EXPECT_EQ(parameterNames("SELECT $A, '$c', $b, $a"), (std::vector<std::string>{"a", "b"}));
}

}  // namespace
}  // namespace kiln
