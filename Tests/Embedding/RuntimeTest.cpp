#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "Examples/ArrowColumns.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/ArrowDeviceInput.h"
#include "Shared/Log.h"
#include "Tests/Embedding/Oracle.h"
#include "Tests/Storage/TestArrow.h"
#include "kiln/Log.h"

namespace kiln {
namespace {

using namespace dsl;
using testing::ElementsAre;

class RuntimeTest : public OracleFixture {
 protected:
  static example::Batch numbers(int first, size_t count) {
    return example::Batch().add("x", device::countFrom(first, count));
  }
  static QueryPlan total(const std::string& table) {
    return QueryPlan::scan(table, {{"x", "INTEGER"}}).groupBy({}, {count(), sum(col("x"))});
  }
  static QueryPlan endless(const Runtime& runtime) {
    runtime.registerTable("many", numbers(0, 3'000'000));
    const QueryPlan many = runtime.scan("many");
    return many.as("a")
        .join(many.as("b"), (col("a.x") + col("b.x")) % 7 == 3)
        .groupBy({}, {count()});
  }
  static RunOptions streaming(const std::string& name, ArrowInput rows) {
    RunOptions options;
    options.streams.emplace(name, std::move(rows));
    return options;
  }
};

TEST_P(RuntimeTest, ParametersOfEveryKindNeedNoNewCode) {
  const PreparedPlan plan = runtime().prepare(
      items()
          .filter(col("id") >= param(0, "BIGINT") && col("label") == param(1, "VARCHAR") &&
                  col("shipped") < param(2, "DATE"))
          .select({col("id"), col("price") + param(3, "DECIMAL(30,2)"), param(4, "FLOAT"),
                   col("weight") * param(5, "DOUBLE"), param(1, "VARCHAR"), param(6, "BOOLEAN")})
          .limit(1));
  RunResult first = plan.run({.parameters = {3, "zwölf", "1999-01-01", -1, 0.5, 2, true}});
  EXPECT_EQ(first.profile.compileMs, 0);
  EXPECT_THAT(textOf(std::move(first)), ElementsAre("6|72.50|0.5|3.0|zwölf|true"));
  RunResult second = plan.run({.parameters = {-9, "1", date("1995-01-02"),
                                              decimal("100000000000000000000.1"), 1, 0.1, false}});
  EXPECT_EQ(second.profile.compileMs, 0);
  EXPECT_THAT(textOf(std::move(second)), ElementsAre("0|100000000000000000000.10|1.0|0.0|1|false"));
  EXPECT_THAT(textOf(plan.run({.parameters = {0, "", "1999-01-01", 0, 0, 0, true}})),
              ElementsAre());
  EXPECT_THAT(textOf(plan.run({.parameters = {0, "two", "1999-01-01", nullptr, 0, 4, nullptr}})),
              ElementsAre("1|NULL|0.0|1.0|two|NULL"));
}

TEST_P(RuntimeTest, ParametersMustFit) {
  const PreparedPlan plan = runtime().prepare(items().select({col("tiny") * param(0, "TINYINT")}));
  EXPECT_ERROR(plan.run(), InputError, "1 parameters, but got 0");
  EXPECT_ERROR(plan.run({.parameters = {300}}), InputError,
               "TINYINT, which cannot hold the INTEGER 300");
  EXPECT_ERROR(plan.run({.parameters = {1.5}}), InputError, "cannot hold");
  EXPECT_ERROR(plan.run({.parameters = {col("id")}}), InputError, "no constant");
  EXPECT_ERROR(plan.run({.parameters = {100}}), ExecutionError, "Overflow");
  EXPECT_EQ(plan.run({.parameters = {2}}).profile.rows, 40);
}

TEST_P(RuntimeTest, LargeTablesArePlannedForTheirValues) {
  const int rows = onGpu() ? 17'000'000 : 1'100'000;
  runtime().registerTable("t", numbers(0, rows));
  const PreparedPlan plan = runtime().prepare(
      runtime().scan("t").filter(col("x") < param(0, "INTEGER")).groupBy({}, {count()}));
  for (const auto& [limit, isNew] : {std::pair{5, true}, {-1, true}, {5, false}}) {
    RunResult result = plan.run({.parameters = {limit}});
    EXPECT_EQ(result.profile.compileMs > 0, isNew);
    EXPECT_THAT(textOf(std::move(result)), ElementsAre(std::to_string(std::max(limit, 0))));
  }
}

TEST_P(RuntimeTest, RunsFollowTheTable) {
  const PreparedPlan plan = runtime().prepare(total("t"));
  EXPECT_ERROR(plan.run(), InputError, "no table or stream \"t\"");
  runtime().registerTable("t", numbers(1, 3));
  EXPECT_THAT(textOf(plan.run()), ElementsAre("3|6"));
  runtime().append("t", numbers(100'000, 1));
  EXPECT_THAT(textOf(plan.run()), ElementsAre("4|100006"));
  runtime().registerTable("t", rowsOf("SELECT [1] AS unused, 9 AS x"));
  EXPECT_THAT(textOf(plan.run()), ElementsAre("1|9"));
  runtime().registerTable("t", rowsOf("SELECT 9::BIGINT AS x"));
  EXPECT_ERROR(plan.run(), InputError, "\"x\" of table \"t\" is BIGINT");
  runtime().registerTable("t", rowsOf("SELECT union_value(i := 9) AS x"));
  EXPECT_ERROR(plan.run(), UnsupportedError, "\"x\" of table \"t\"");
  runtime().registerTable("t", rowsOf("SELECT 9 AS y"));
  EXPECT_ERROR(plan.run(), InputError, "which is missing");
}

TEST_P(RuntimeTest, AppendReadsOnlyTheNewRows) {
  runtime().registerTable("t", numbers(0, 1000));
  const PreparedPlan plan = runtime().prepare(total("t"));
  runtime().append("t", numbers(0, 10));
  RunHandle run = plan.start();
  EXPECT_THAT(textOf(run.get()), ElementsAre("1010|499545"));
  EXPECT_EQ(run.progress().rowsLoaded, 10);
}

TEST_P(RuntimeTest, AFailedAppendLosesNothing) {
  const auto text = [](const std::string& value) {
    return example::Batch().add("x", std::vector{value});
  };
  runtime().registerTable("t", text("kept"));
  EXPECT_ERROR(runtime().append("t", text("\xff")), InputError, "column \"x\" of table \"t\"");
  EXPECT_ERROR(runtime().append("t", numbers(0, 1)), InputError, "Cannot append rows of (INTEGER)");
  EXPECT_ERROR(runtime().append("t", rowsOf("SELECT 'a' AS y")), InputError, "the columns (y)");
  EXPECT_ERROR(runtime().append("u", text("a")), InputError, "no table \"u\"");
  EXPECT_THAT(run(runtime().scan("t")), ElementsAre("kept"));
}

TEST_P(RuntimeTest, DroppingATableReleasesItsBatches) {
  auto values = std::make_shared<int32_t>(7);
  const std::weak_ptr<int32_t> watched = values;
  std::vector<Owned<ArrowArray>> columns;
  columns.push_back(arrowColumn(TypeId::Int32, 1, 0, {nullptr, values.get()}, values));
  values.reset();
  runtime().registerTable("t", {numbers(0, 0).schema(), arrowBatch(1, std::move(columns))});
  const PreparedPlan plan = runtime().prepare(total("t"));
  EXPECT_THAT(textOf(plan.run()), ElementsAre("1|7"));
  EXPECT_TRUE(runtime().dropTable("t"));
  EXPECT_TRUE(watched.expired());
  EXPECT_FALSE(runtime().dropTable("t"));
}

TEST_P(RuntimeTest, AStreamIsReadOnceThoughScannedTwice) {
  const QueryPlan events = QueryPlan::scan("s", {{"x", "INTEGER"}, {"absent", "DATE"}});
  const PreparedPlan plan = runtime().prepare(
      events.as("a").join(events.as("b"), col("a.x") == col("b.x") + 1).groupBy({}, {count()}));
  int batches = 0;
  const auto stream = [&](int failAt) {
    batches = 0;
    return streaming("s", functionStream([] { return numbers(0, 0).schema(); },
                                         [&batches, failAt] {
                                           if (++batches == failAt)
                                             throw InputError("the disk broke");
                                           if (batches > 5) return Owned<ArrowArray>();
                                           return numbers(batches * 30'000, 30'000).array();
                                         }));
  };
  EXPECT_ERROR(plan.run(stream(3)), InputError, "the disk broke");
  EXPECT_THAT(textOf(plan.run(stream(0))), ElementsAre("149999"));
  EXPECT_EQ(batches, 6);
  EXPECT_THAT(textOf(plan.run(streaming("s", numbers(0, 0)))), ElementsAre("0"));
  EXPECT_ERROR(plan.run(streaming("other", numbers(0, 1))), InputError, "stream \"other\"");
}

TEST_P(RuntimeTest, ResultsStayOnTheDeviceAndComeBackAsInput) {
  const QueryPlan plan = items().select(
      {col("id"), col("kind"), col("tiny"), col("natural_"), col("price"), col("weight"),
       col("light"), col("shipped"), col("flag"), col("label"), col("seen") - timestamp(0), true,
       call("||", {col("label"), col("id").cast("VARCHAR")}),
       col("label").cast("ENUM('1', 'two')").orNull(), -col("id").cast("HUGEINT") * INT64_MAX});
  for (const QueryPlan& each : {plan, plan.filter(col("id") < 0)}) {
    RunResult result = runtime().prepare(each).run({.leaveOnDevice = true});
    ASSERT_EQ(result.batches.size(), 1);
    EXPECT_EQ(result.gpu, onGpu() ? 0 : -1);
    EXPECT_EQ(result.batches[0]->children[1]->null_count, result.profile.rows == 0 ? 0 : 5);
    EXPECT_EQ(device::describePointer(result.batches[0]->children[0]->buffers[1]).gpu, result.gpu);
    EXPECT_EQ(textOf(std::move(result)), run(each));
  }

  runtime().registerTable("t", numbers(0, 200'001));
  RunResult large = runtime().prepare(runtime().scan("t")).run({.leaveOnDevice = true});
  EXPECT_THAT(run(total("s"), streaming("s", std::move(large).toDeviceStream())),
              ElementsAre("200001|20000100000"));
}

TEST_P(RuntimeTest, ADeviceArrayIsReadAfterItsEvent) {
  const device::Device on = runtime().device();
  const device::Buffer values = device::bufferOf(on, {0, 0, 0, 0});
  const device::Buffer later = device::bufferOf(on, {1, 2, 4, 8});
  const device::Stream producer(on);
  producer.enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds(50)); });
  producer.copy(values, later);
  const device::Event written = producer.record();
  void* event = written.nativeHandle();
  if (!onGpu()) written.synchronize();

  std::vector<Owned<ArrowArray>> columns;
  columns.push_back(arrowColumn(
      TypeId::Int32, 4, -1, {nullptr, reinterpret_cast<void*>(values.deviceAddress())}, nullptr));
  ArrowDeviceArray batch{.array = arrowBatch(3, std::move(columns)).release(),
                         .device_id = on.info().index,
                         .device_type = onGpu() ? ARROW_DEVICE_CUDA : ARROW_DEVICE_CPU,
                         .sync_event = onGpu() ? &event : nullptr};
  batch.array.offset = 1;
  runtime().registerTable("t", {numbers(0, 0).schema(), &batch});
  EXPECT_EQ(batch.array.release, nullptr);
  EXPECT_THAT(run(total("t")), ElementsAre("3|14"));
}

TEST(DeviceInput, SlicesOfEveryLayoutAreCopied) {
  const std::string sql = R"(
    SELECT nullif(i, 13) AS a, i % 3 = 0 AS b, repeat('ab', i::INT) AS c, (i * 1.5)::DECIMAL(30,2) AS d,
           ['x', 'y'][i % 2 + 1]::ENUM('x', 'y') AS e, INTERVAL (i) DAY AS f, [i, i] AS g, {'x': i} AS h,
           [i, i]::INT[2] AS j, MAP {i: 'v'} AS k, uuid() AS l, union_value(n := i) AS m FROM range(30) r(i))";
  const auto read = [&](bool copies) {
    RunResult rows = fromDuckDb(sql);
    rows.batches[0]->offset = 11;
    rows.batches[0]->length = 17;
    if (copies) {
      rows.batches[0] = copyToHost(*rows.schema, {*rows.batches[0], -1, ARROW_DEVICE_CPU});
    }
    const Runtime runtime({.target = "cpu"});
    runtime.registerTable("t", std::move(rows).toStream());
    const QueryPlan plan =
        runtime.scan("t").select({col("a"), col("b"), col("c"), col("d"), col("e"), col("f")});
    return textOf(runtime.prepare(plan).run());
  };
  const RowTexts copied = read(true);
  EXPECT_EQ(copied, read(false));
  EXPECT_THAT(copied.at(2), testing::StartsWith("NULL|false|abab"));
}

TEST(DeviceInput, MalformedArraysNameTheColumn) {
  const auto copy = [](const test::RawArray& raw, ArrowDeviceType type = ARROW_DEVICE_CPU) {
    return copyToHost(*test::exportSchema(raw), {*test::exportBatch(raw, 2), 0, type});
  };
  EXPECT_ERROR(copy({"i", 2, {"", ""}}), InputError, "column \"x\": it is not valid Arrow");
  EXPECT_ERROR(copy(test::fixed<int32_t>("i", {1})), InputError,
               "column \"x\": its array is shorter");
  EXPECT_ERROR(copy({"u", 2, {"", test::bytesOf<int32_t>({2, 0, 1}), "ab"}}), InputError,
               "not in order");
  EXPECT_ERROR(copy(test::fixed<int32_t>("i", {1, 2}), ARROW_DEVICE_METAL), InputError, "type 8");
  EXPECT_ERROR(ArrowInput(Owned<ArrowDeviceArrayStream>()), InputError, "released");
}

TEST_P(RuntimeTest, AHandleReportsProgressAndCancels) {
  const PreparedPlan plan = runtime().prepare(endless(runtime()));
  RunHandle run = plan.start();
  while (run.progress().rowsScanned == 0) std::this_thread::yield();
  EXPECT_FALSE(run.waitFor(std::chrono::milliseconds(20)));
  EXPECT_LT(run.progress().stepsDone, run.progress().steps);
  run.cancel();
  EXPECT_THROW(run.get(), InterruptedError);
  EXPECT_THROW(plan.run({.timeoutSeconds = 0.01}), TimeoutError);
  std::ignore = plan.start();  // Dropping it cancels.

  RunHandle quick = runtime().prepare(total("many")).start();
  quick.wait();
  const Progress done = quick.progress();
  EXPECT_TRUE(done.finished);
  EXPECT_EQ(done.stepsDone, done.steps);
  EXPECT_GE(done.rowsScanned, 3'000'000);
  EXPECT_EQ(quick.get().profile.rows, 1);
  EXPECT_ERROR(quick.get(), InputError, "already taken");
}

TEST_P(RuntimeTest, AProfileCountsRows) {
  const Profile profile =
      runtime()
          .prepare(items().filter(col("id") < 9).groupBy({}, {max(col("price"))}))
          .run({.profileSteps = true})
          .profile;
  ASSERT_FALSE(profile.steps.empty());
  EXPECT_EQ(profile.steps[0].stages[0], "scan items");
  EXPECT_EQ(profile.steps[0].rowsIn, 40);
  EXPECT_EQ(profile.steps[0].rowsOut, 9);
}

TEST_P(RuntimeTest, SupportIsKnownWithoutData) {
  const QueryPlan absent = QueryPlan::scan("absent", {{"day", "DATE"}});
  EXPECT_EQ(runtime().whyUnsupported(absent.select({call("year", {col("day")})})), std::nullopt);
  const QueryPlan lacking = absent.select({col("day").cast("INTERVAL")});
  EXPECT_THAT(runtime().whyUnsupported(lacking),
              testing::Optional(testing::HasSubstr("DATE to INTERVAL")));
  EXPECT_ERROR(runtime().prepare(lacking), UnsupportedError, "DATE to INTERVAL");
  EXPECT_EQ(runtime().whyUnsupported(items()), std::nullopt);
}

/// Counts what it takes from Kiln's device layer.
class CountingAllocator final : public Allocator {
 public:
  explicit CountingAllocator(device::Device device) : device_(std::move(device)) {}

  void* allocate(size_t bytes, void* stream) override {
    if (refuses) throw std::bad_alloc();
    const std::scoped_lock lock(mutex_);
    streams.insert(stream);
    const device::Buffer buffer = device::Buffer::allocate(device_, bytes);
    void* pointer = reinterpret_cast<void*>(buffer.deviceAddress());
    live[pointer] = buffer;
    return pointer;
  }

  void deallocate(void* pointer, size_t bytes, void* stream) noexcept override {
    if (stream != nullptr) device::Stream::borrow(device_, stream).synchronize();
    const std::scoped_lock lock(mutex_);
    EXPECT_EQ(live[pointer].size(), bytes);
    live.erase(pointer);
  }

  bool refuses = false;
  std::map<void*, device::Buffer> live;
  std::set<void*> streams;

 private:
  device::Device device_;
  std::mutex mutex_;
};

TEST_P(RuntimeTest, TheHostLendsItsContextStreamAndAllocator) {
  const device::Stream stream(target());
  const auto allocator = std::make_shared<CountingAllocator>(target());
  {
    const Runtime runtime({.target = onGpu() ? "auto" : "cpu",
                           .cudaContext = target().nativeContext(),
                           .cudaStream = stream.nativeHandle(),
                           .allocator = allocator});
    runtime.registerTable("t", numbers(1, 100));
    const PreparedPlan plan = runtime.prepare(total("t"));
    EXPECT_THAT(textOf(plan.run()), ElementsAre("100|5050"));
    allocator->refuses = true;
    EXPECT_ERROR(plan.run({.leaveOnDevice = true}), OutOfMemoryError, "host's allocator");
    allocator->refuses = false;
    EXPECT_THAT(textOf(plan.run({.leaveOnDevice = true})), ElementsAre("100|5050"));
  }
  EXPECT_THAT(allocator->streams, ElementsAre(stream.nativeHandle()));
  EXPECT_THAT(allocator->live, testing::IsEmpty());
}

TEST_P(RuntimeTest, ResultsOutliveTheirRuntime) {
  const auto result = [] {
    const Runtime runtime(options());
    runtime.registerTable("t", numbers(1, 2));
    return runtime.prepare(runtime.scan("t")).run({.leaveOnDevice = true});
  };
  EXPECT_THAT(textOf(result()), ElementsAre("1", "2"));
}

TEST_P(RuntimeTest, AForkedChildGetsAnError) {
  std::optional<Runtime> runtime(options());
  runtime->registerTable("t", numbers(1, 2));
  std::optional plan = runtime->prepare(total("t"));
  const pid_t child = fork();
  if (child == 0) {
    try {
      plan->run();
    } catch (const DeviceError&) {
      plan.reset();
      runtime.reset();
      _exit(0);
    }
    _exit(1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_THAT(textOf(plan->run()), ElementsAre("2|3"));
}

TEST_P(RuntimeTest, TheProcessExitsQuietlyWhileARunGoesOn) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exitMidway = [] {
    static const Runtime runtime(options());
    const RunHandle run = runtime.prepare(endless(runtime)).start();
    while (run.progress().rowsScanned == 0) std::this_thread::yield();
    std::exit(0);
  };
  EXPECT_EXIT(exitMidway(), testing::ExitedWithCode(0), "^$");
}

ON_BOTH_TARGETS(RuntimeTest);

TEST(LogSink, GetsWarningsUntilItIsRemoved) {
  std::vector<std::string> messages;
  setLogSink([&](std::string_view message) { messages.emplace_back(message); });
  logWarning("heard");
  setLogSink([](std::string_view) { throw Error("ignored"); });
  logWarning("lost");
  setLogSink({});
  logWarning("unheard");
  EXPECT_THAT(messages, ElementsAre("heard"));
}

}  // namespace
}  // namespace kiln
