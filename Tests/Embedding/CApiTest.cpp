// kiln/kiln.h. Tests/Install/test_c_api.py calls it from C.

#include <cerrno>
#include <thread>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "Tests/Embedding/Oracle.h"
#include "kiln/kiln.h"

namespace kiln {

std::string_view functionsBitcode();

namespace {

using namespace dsl;

#define EXPECT_OK(call) EXPECT_EQ(call, KILN_OK) << kiln_last_error()
#define EXPECT_STATUS(call, status, text) \
  EXPECT_EQ(call, status);                \
  EXPECT_THAT(kiln_last_error(), testing::HasSubstr(text))

template <typename Handle>
using Held = std::unique_ptr<Handle, void (*)(Handle*)>;

class CApiTest : public RuntimeFixture {
 protected:
  kiln_engine* engine() {
    if (engine_) return engine_.get();
    kiln_engine* made = nullptr;
    const kiln_engine_options options{.target = onGpu() ? "gpu" : "cpu", .threads = 2};
    EXPECT_OK(kiln_engine_create(&options, &made));
    engine_.reset(made);
    return made;
  }

  static Held<kiln_plan> parsed(const std::string& json) {
    kiln_plan* plan = nullptr;
    EXPECT_OK(kiln_plan_from_json(json.data(), json.size(), &plan));
    return {plan, kiln_plan_free};
  }

  Held<kiln_run> runOf(const std::string& json) { return runOf(parsed(json)); }
  Held<kiln_run> runOf(const Held<kiln_plan>& plan) {
    kiln_query* query = nullptr;
    kiln_run* run = nullptr;
    EXPECT_OK(kiln_query_prepare(engine(), plan.get(), &query));
    EXPECT_OK(kiln_run_create(query, &run));
    kiln_query_free(query);
    return {run, kiln_run_free};
  }

  static Owned<ArrowArrayStream> streamOf(const std::string& sql) {
    return fromDuckDb(sql).toStream();
  }

  static RowTexts rowsOfRun(const Held<kiln_run>& run) {
    Owned<ArrowArrayStream> rows;
    EXPECT_OK(kiln_run_stream(run.get(), rows.get()));
    RunResult result{.schema = schemaOf(*rows.get())};
    result.batches = allBatches(*rows.get(), result.schema->n_children);
    return textOf(std::move(result));
  }

  static QueryPlan numbers() { return QueryPlan::scan("t", {{"n", "BIGINT"}}); }

  static constexpr const char* kEndless = R"({"version": 1, "tables": [],
    "columns": [{"name": "i", "type": "BIGINT"}], "outputs": [{"name": "i", "column": 0}],
    "root": {"op": "Series", "column": 0, "start": 0, "step": 1, "count": 1000000000000}})";

  Held<kiln_engine> engine_{nullptr, kiln_engine_free};
};

TEST_P(CApiTest, TablesAreRegisteredAppendedAndDropped) {
  EXPECT_OK(kiln_table_register(engine(), "t", streamOf("SELECT 1::BIGINT AS n").get()));
  const auto total = runOf(numbers().groupBy({}, {sum(col("n"))}).toJson());
  EXPECT_OK(kiln_table_append(engine(), "t", streamOf("SELECT 2::BIGINT AS n").get()));
  EXPECT_THAT(rowsOfRun(total), testing::ElementsAre("3"));

  Owned<ArrowDeviceArrayStream> onDevice;
  const auto doubled = runOf(numbers().select({(col("n") * 2).as("n")}).toJson());
  for (const auto give : {kiln_table_register_device, kiln_table_append_device}) {
    EXPECT_OK(kiln_run_on_device(doubled.get(), onDevice.get()));
    EXPECT_EQ(onDevice->device_type, onGpu() ? ARROW_DEVICE_CUDA : ARROW_DEVICE_CPU);
    EXPECT_OK(give(engine(), "t", onDevice.get()));
  }
  EXPECT_THAT(rowsOfRun(total), testing::ElementsAre("18"));

  EXPECT_OK(kiln_run_on_device(doubled.get(), onDevice.get()));
  EXPECT_OK(kiln_run_bind_device_stream(total.get(), "t", onDevice.get()));
  EXPECT_THAT(rowsOfRun(total), testing::ElementsAre("36"));
  EXPECT_OK(kiln_run_bind_stream(total.get(), "t", streamOf("SELECT 7::BIGINT AS n").get()));
  EXPECT_THAT(rowsOfRun(total), testing::ElementsAre("7"));

  EXPECT_OK(kiln_table_drop(engine(), "t"));
  EXPECT_STATUS(kiln_table_drop(engine(), "t"), KILN_INPUT_ERROR, "no table \"t\"");
  Owned<ArrowArrayStream> rows;
  EXPECT_STATUS(kiln_run_stream(total.get(), rows.get()), KILN_INPUT_ERROR, "no table or stream");
}

TEST_P(CApiTest, ParametersOfEachKindAreBound) {
  EXPECT_OK(kiln_table_register(engine(), "t", streamOf("SELECT 1::BIGINT AS n").get()));
  std::vector<Expression> values;
  for (const char* type : {"INTEGER", "BOOLEAN", "SMALLINT", "UBIGINT", "DOUBLE", "VARCHAR",
                           "DECIMAL(5,2)", "DATE", "TIMESTAMP", "INTERVAL"}) {
    values.push_back(param(values.size(), type));
  }
  const auto held = runOf(numbers().select(values).toJson());
  kiln_run* run = held.get();
  EXPECT_OK(kiln_run_bind_bool(run, 1, true));
  EXPECT_OK(kiln_run_bind_int64(run, 2, -5));
  EXPECT_OK(kiln_run_bind_uint64(run, 3, UINT64_MAX));
  EXPECT_OK(kiln_run_bind_double(run, 4, 0.5));
  EXPECT_OK(kiln_run_bind_text(run, 5, "zwölf!", 6));
  EXPECT_OK(kiln_run_bind_text(run, 6, "-12.5", 5));
  EXPECT_OK(kiln_run_bind_text(run, 7, "1998-09-02", 10));
  EXPECT_OK(kiln_run_bind_timestamp(run, 8, 1'000'000));
  EXPECT_OK(kiln_run_bind_interval(run, 9, 1, 2, 0));
  Owned<ArrowArrayStream> rows;
  EXPECT_STATUS(kiln_run_stream(run, rows.get()), KILN_INPUT_ERROR, "Parameter 0 is not bound");
  EXPECT_OK(kiln_run_bind_null(run, 0));
  EXPECT_THAT(rowsOfRun(held),
              testing::ElementsAre("NULL|true|-5|18446744073709551615|0.5|zwölf|-12.50|1998-09-02|"
                                   "1970-01-01 00:00:01|1 month 2 days"));
  EXPECT_OK(kiln_run_bind_int64(run, 2, 1 << 20));
  EXPECT_STATUS(kiln_run_stream(run, rows.get()), KILN_INPUT_ERROR, "cannot hold");
  EXPECT_STATUS(kiln_run_bind_text(run, 5, "\xff", 1), KILN_INPUT_ERROR, "not UTF-8");
}

TEST_P(CApiTest, AStreamOutlivesItsHandlesAndEndsWhenCancelledOrLate) {
  const auto readToFailure = [](Owned<ArrowArrayStream>& rows) {
    for (;;) {
      Owned<ArrowArray> batch;
      if (const int failure = rows->get_next(rows.get(), batch.get())) return failure;
    }
  };
  auto cancelled = runOf(kEndless);
  auto late = runOf(kEndless);
  auto kept = runOf(kEndless);
  Owned<ArrowArrayStream> rows;
  Owned<ArrowArrayStream> survivor;
  EXPECT_OK(kiln_run_stream(kept.get(), survivor.get()));
  EXPECT_OK(kiln_run_stream(cancelled.get(), rows.get()));
  std::jthread([&] { kiln_run_cancel(cancelled.get()); }).join();
  EXPECT_EQ(readToFailure(rows), ECANCELED);
  rows.reset();
  EXPECT_EQ(kiln_run_stream(cancelled.get(), rows.get()), KILN_CANCELLED);

  EXPECT_OK(kiln_run_set_timeout(late.get(), 0.2));
  const kiln_status status = kiln_run_stream(late.get(), rows.get());
  EXPECT_TRUE(status == KILN_OK ? readToFailure(rows) == ETIMEDOUT : status == KILN_TIMED_OUT);

  for (auto* run : {&cancelled, &late, &kept}) run->reset();
  rows.reset();
  engine_.reset();
  for (int64_t next = 0; next < 3'000'000;) {
    const Owned<ArrowArray> batch = nextBatch(*survivor.get(), 1);
    ASSERT_EQ(*static_cast<const int64_t*>(batch->children[0]->buffers[1]), next);
    next += batch->length;
  }
}

TEST_P(CApiTest, PlansAreDescribedCheckedAndCallTheHostsCode) {
  const std::string code(functionsBitcode());
  const BitcodeAggregate spread{"spread", "", {"BIGINT"}, "BIGINT"};
  const BitcodeFunction lengthOr{"lengthOr", "", {"VARCHAR", "INTEGER"}, "INTEGER"};
  const std::string json =
      numbers()
          .groupBy({}, {aggregate(spread, {col("n")}).as("s"), call(lengthOr, {nullptr, 9})})
          .toJson();
  const auto plan = parsed(json);
  size_t count = 0;
  const char* name = nullptr;
  const char* type = nullptr;
  EXPECT_OK(kiln_plan_column_count(plan.get(), &count));
  EXPECT_OK(kiln_plan_column(plan.get(), 0, &name, &type));
  EXPECT_EQ(std::tuple(count, std::string(name), std::string(type)), std::tuple(2U, "s", "BIGINT"));
  EXPECT_STATUS(kiln_plan_column(plan.get(), 2, &name, &type), KILN_INPUT_ERROR, "no column 2");
  EXPECT_STATUS(kiln_plan_check(plan.get(), engine()), KILN_UNSUPPORTED, "is registered");

  const char* const types[] = {"VARCHAR", "INTEGER", "BIGINT"};
  const kiln_user_code function{"lengthOr", code.data(), code.size(), types, 2, "INTEGER"};
  const kiln_user_code grouping{"spread", code.data(), code.size(), types + 2, 1, "BIGINT"};
  EXPECT_OK(kiln_function_register(engine(), &function, true));
  EXPECT_OK(kiln_aggregate_register(engine(), &grouping, 24));
  EXPECT_OK(kiln_plan_check(plan.get(), engine()));
  EXPECT_OK(kiln_table_register(engine(), "t", streamOf("FROM range(4) r(n)").get()));
  EXPECT_THAT(rowsOfRun(runOf(json)), testing::ElementsAre("3006|9"));
}

TEST_P(CApiTest, SubstraitBecomesAPlan) {
  constexpr std::string_view kMessage =
      R"({"relations": [{"root": {"names": ["m"], "input": {"read": {
    "baseSchema": {"names": ["n"], "struct": {"types": [{"i64": {"nullability": "NULLABILITY_NULLABLE"}}]}},
    "namedTable": {"names": ["t"]}}}}}]})";
  kiln_plan* plan = nullptr;
  EXPECT_EQ(kiln_plan_from_substrait(kMessage.data(), 30, &plan), KILN_INPUT_ERROR);
  EXPECT_OK(kiln_plan_from_substrait(kMessage.data(), kMessage.size(), &plan));
  EXPECT_OK(kiln_table_register(engine(), "t", streamOf("FROM range(2) r(n)").get()));
  EXPECT_THAT(rowsOfRun(runOf(Held<kiln_plan>(plan, kiln_plan_free))),
              testing::ElementsAre("0", "1"));
}

TEST_P(CApiTest, FailuresAreStatuses) {
  auto* plan = reinterpret_cast<kiln_plan*>(this);
  EXPECT_STATUS(kiln_plan_from_json("{", 1, &plan), KILN_INPUT_ERROR, "JSON");
  EXPECT_EQ(plan, nullptr);
  EXPECT_STATUS(kiln_plan_from_json(nullptr, 1, &plan), KILN_INPUT_ERROR, "`json` is null");
  EXPECT_STATUS(kiln_run_cancel(nullptr), KILN_INPUT_ERROR, "`run` is null");
  kiln_engine* other = nullptr;
  const kiln_engine_options absent{.target = "gpu:99"};
  EXPECT_EQ(kiln_engine_create(&absent, &other), KILN_DEVICE_ERROR);
  kiln_engine_free(other);

  Owned<ArrowArrayStream> rows = streamOf("SELECT 1000::BIGINT AS n");
  EXPECT_STATUS(kiln_table_register(engine(), nullptr, rows.get()), KILN_INPUT_ERROR, "`name`");
  EXPECT_STATUS(kiln_table_register(engine(), "t", rows.get()), KILN_INPUT_ERROR, "released");
  EXPECT_OK(kiln_table_register(engine(), "t", streamOf("SELECT 1000::BIGINT AS n").get()));
  const auto narrowed = runOf(numbers().select({col("n").cast("TINYINT")}).toJson());
  EXPECT_STATUS(kiln_run_stream(narrowed.get(), rows.get()), KILN_EXECUTION_ERROR, "1000");
  EXPECT_FALSE(rows);
  std::jthread([] { EXPECT_STREQ(kiln_last_error(), ""); }).join();
}

TEST_P(CApiTest, AnAllocatorThatRefusesIsOutOfMemory) {
  int asked = 0;
  const kiln_engine_options options{
      .target = onGpu() ? "gpu" : "cpu",
      .threads = 1,
      .allocate = [](void* count, size_t, void*) -> void* {
        return ++*static_cast<int*>(count), nullptr;
      },
      .deallocate = [](void*, void*, size_t, void*) { ADD_FAILURE(); },
      .allocator = &asked};
  kiln_engine* made = nullptr;
  EXPECT_OK(kiln_engine_create(&options, &made));
  engine_.reset(made);
  Owned<ArrowDeviceArrayStream> rows;
  const std::string json = QueryPlan::fromJson(kEndless).limit(9).toJson();
  EXPECT_EQ(kiln_run_on_device(runOf(json).get(), rows.get()), KILN_OUT_OF_MEMORY);
  EXPECT_GT(asked, 0);
}

TEST_P(CApiTest, KernelsAreLaunched) {
  constexpr std::string_view kIr = R"(
    declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
    define void @times(ptr %values, i32 %factor) {
      %i = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
      %at = getelementptr i32, ptr %values, i32 %i
      %old = load i32, ptr %at
      %new = mul i32 %old, %factor
      store i32 %new, ptr %at
      ret void
    })";
  constexpr std::string_view kClearFirst = R"(.version 7.0
    .target sm_75
    .address_size 64
    .visible .entry clear(.param .u64 out) {
      .reg .b64 %rd;
      ld.param.u64 %rd, [out];
      st.u32 [%rd], 0;
      ret;
    })";
  std::array values{1, 2, 3};
  kiln_buffer* buffer = nullptr;
  kiln_kernel* kernel = nullptr;
  uint64_t address = 0;
  const int32_t factor = -2;
  const kiln_argument arguments[] = {{&address, sizeof address}, {&factor, sizeof factor}};
  const kiln_launch launch{.grid = {3}, .block = {1}};
  EXPECT_OK(kiln_buffer_create(engine(), sizeof values, &buffer));
  EXPECT_OK(kiln_buffer_address(buffer, &address));
  EXPECT_OK(kiln_buffer_write(buffer, 0, values.data(), sizeof values));
  EXPECT_OK(kiln_kernel_from_ir(engine(), kIr.data(), kIr.size(), "times", &kernel));
  EXPECT_STATUS(kiln_kernel_launch(kernel, &launch, arguments, 1), KILN_INPUT_ERROR, "2 arguments");
  EXPECT_OK(kiln_kernel_launch(kernel, &launch, arguments, 2));
  EXPECT_OK(kiln_kernel_wait(kernel));
  kiln_kernel_free(kernel);

  EXPECT_EQ(
      kiln_kernel_from_ptx(engine(), kClearFirst.data(), kClearFirst.size(), "clear", &kernel),
      onGpu() ? KILN_OK : KILN_UNSUPPORTED);
  EXPECT_EQ(kiln_kernel_launch(kernel, &launch, arguments, 1),
            onGpu() ? KILN_OK : KILN_INPUT_ERROR);
  EXPECT_OK(kiln_buffer_read(buffer, 0, values.data(), sizeof values));
  EXPECT_THAT(values, testing::ElementsAre(onGpu() ? 0 : -2, -4, -6));
  EXPECT_EQ(kiln_buffer_read(buffer, 4, values.data(), sizeof values), KILN_INPUT_ERROR);
  kiln_kernel_free(kernel);
  kiln_buffer_free(buffer);
}

ON_BOTH_TARGETS(CApiTest);

}  // namespace
}  // namespace kiln
