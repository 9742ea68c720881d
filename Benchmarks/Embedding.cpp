// What embedding costs: the latency of prepared plans, the speed of loading Arrow columns, and the
// time of a host's aggregates beside that of built-in ones.
//
//     EmbeddingBench [TARGET [MILLION_ROWS [latency|loading|aggregates]]]

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <numeric>
#include <random>

#include "Examples/ArrowColumns.h"

namespace kiln {
std::string_view aggregatesBitcode();
}

namespace {

using namespace kiln::dsl;
using kiln::QueryPlan;
using kiln::Runtime;

/// Ascending.
std::vector<double> secondsOf(int runs, const std::function<void(int)>& work) {
  std::vector<double> seconds;
  for (int run = 0; run < runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work(run);
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return seconds;
}

double medianOf(const std::vector<double>& ascending) { return ascending[ascending.size() / 2]; }

template <typename Number>
std::vector<Number> randomBelow(uint64_t limit, size_t rows) {
  std::mt19937_64 random(limit);
  std::vector<Number> values(rows);
  for (Number& value : values) value = static_cast<Number>(random() % limit);
  return values;
}

template <typename Number>
std::vector<Number> counting(size_t rows) {
  std::vector<Number> values(rows);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

void measureLatency(const Runtime& runtime) {
  constexpr int kRows = 10'000;
  constexpr int kRuns = 3000;
  runtime.registerTable("facts", example::Batch()
                                     .add("id", counting<int64_t>(kRows))
                                     .add("kind", randomBelow<int32_t>(100, kRows))
                                     .add("amount", randomBelow<int64_t>(50'000, kRows)));
  runtime.registerTable("kinds", example::Batch()
                                     .add("kind", counting<int32_t>(100))
                                     .add("group", randomBelow<int32_t>(8, 100)));
  const QueryPlan facts = runtime.scan("facts");
  const QueryPlan some = facts.filter(col("id") >= param(0, "BIGINT"));
  const QueryPlan joined = some.join(runtime.scan("kinds"), col("facts.kind") == col("kinds.kind"))
                               .groupBy({col("group")}, {sum(col("amount")).as("total")});
  const std::vector<std::pair<const char*, QueryPlan>> plans{
      {"look up a row", facts.filter(col("id") == param(0, "BIGINT"))},
      {"filter, sum", some.groupBy({}, {count(), sum(col("amount"))})},
      {"filter, group", some.groupBy({col("kind")}, {sum(col("amount"))})},
      {"filter, join, group", joined},
      {"the same, sorted", joined.orderBy({col("total").descending()})}};

  std::printf("%d rows, another parameter in each of %d runs, microseconds\n", kRows, kRuns);
  std::printf("  %-22s %8s %8s\n", "", "median", "99%");
  for (const auto& [name, plan] : plans) {
    const kiln::PreparedPlan prepared = runtime.prepare(plan);
    const auto seconds = secondsOf(kRuns, [&](int run) {
      if (prepared.run({.parameters = {run}}).profile.rows == 0) throw kiln::Error("No rows");
    });
    std::printf("  %-22s %8.1f %8.1f\n", name, medianOf(seconds) * 1e6,
                seconds[kRuns * 99 / 100] * 1e6);
  }
}

/// From pinned memory to a GPU; on the CPU, between two buffers on all cores.
double copyBytesPerSecond(const kiln::device::Device& device, size_t bytes) {
  using kiln::device::Buffer;
  const Buffer from = Buffer::allocate(device, bytes, kiln::device::MemoryKind::Pinned);
  const Buffer to = Buffer::allocate(device, bytes);
  std::ranges::fill(from.hostSpan<char>(), 1);
  return static_cast<double>(bytes) / medianOf(secondsOf(7, [&](int) { copy(to, from); }));
}

void measureLoading(const Runtime& runtime, size_t rows) {
  const double copySpeed = copyBytesPerSecond(runtime.device(), 8 * rows);
  std::printf("Loading %zu rows, GB/s of Arrow data; a pinned copy runs at %.1f\n", rows,
              copySpeed / 1e9);
  std::printf("  %-22s %8s %8s %8s\n", "", "first", "median", "of copy");

  example::Batch all;
  size_t allBytes = 0;
  const auto report = [&](const char* name, const example::Batch& batch, size_t bytes) {
    std::vector<double> seconds;
    for (int run = 0; run < 6; ++run) {
      runtime.dropTable("loaded");
      // Preparing also compiles, which the first round pays for.
      seconds.push_back(secondsOf(1, [&](int) {
        runtime.registerTable("loaded", batch);
        std::vector<kiln::Expression> values;
        const QueryPlan scan = runtime.scan("loaded");
        for (const auto& column : scan.columns()) values.push_back(max(col(column.name)));
        runtime.prepare(scan.groupBy({}, values)).run();
      })[0]);
    }
    std::sort(seconds.begin() + 1, seconds.end());
    const double speed = static_cast<double>(bytes) / seconds[3];
    std::printf("  %-22s %8.1f %8.1f %8.2f\n", name, static_cast<double>(bytes) / seconds[0] / 1e9,
                speed / 1e9, speed / copySpeed);
  };
  const auto measure = [&](const char* name, auto values) {
    const size_t bytes = rows * sizeof(values[0]);
    all.add(name, values);
    allBytes += bytes;
    report(name, example::Batch().add(name, std::move(values)), bytes);
  };
  measure("BIGINT, ascending", counting<int64_t>(rows));
  measure("BIGINT, 20 random bits", randomBelow<int64_t>(1 << 20, rows));
  measure("BIGINT, 63 random bits", randomBelow<int64_t>(INT64_MAX, rows));
  measure("INTEGER, 0 to 999", randomBelow<int32_t>(1000, rows));
  measure("DOUBLE", randomBelow<double>(uint64_t{1} << 40, rows));
  report("all five", all, allBytes);
}

/// The median milliseconds of each plan, which gives one DOUBLE: the same for both. They take
/// turns.
std::pair<double, double> race(const kiln::PreparedPlan& first, const kiln::PreparedPlan& second) {
  constexpr int kRuns = 9;
  const auto answer = [](const kiln::PreparedPlan& plan) {
    return example::column<double>(plan.run(), 0).at(0);
  };
  if (!(std::abs(answer(first) / answer(second) - 1) < 1e-9)) throw kiln::Error("Answers differ");
  std::vector<double> times[2];
  for (int run = 0; run < 2 * kRuns; ++run) {
    times[run % 2].push_back(secondsOf(1, [&](int) { answer(run % 2 == 0 ? first : second); })[0]);
  }
  for (auto& each : times) std::ranges::sort(each);
  return {medianOf(times[0]) * 1e3, medianOf(times[1]) * 1e3};
}

void measureAggregates(const Runtime& runtime, size_t rows) {
  std::vector<int64_t> sparse = randomBelow<int64_t>(rows / 8, rows);
  for (int64_t& key : sparse) key *= 1'000'003;
  std::vector<int64_t> eitherSign = randomBelow<int64_t>(uint64_t{1} << 33, rows);
  for (int64_t& value : eitherSign) value -= int64_t{1} << 32;
  runtime.registerTable("samples", example::Batch()
                                       .add("whole", randomBelow<int64_t>(uint64_t{1} << 33, rows))
                                       .add("signed", std::move(eitherSign))
                                       .add("real", randomBelow<double>(uint64_t{1} << 40, rows))
                                       .add("8", randomBelow<int32_t>(8, rows))
                                       .add("1,000", randomBelow<int32_t>(1000, rows))
                                       .add("many, dense", randomBelow<int32_t>(rows / 8, rows))
                                       .add("many, sparse", std::move(sparse)));
  const auto own = [&](const char* name, const char* type, size_t stateBytes, const char* column) {
    const kiln::BitcodeAggregate code{
        name, std::string(kiln::aggregatesBitcode()), {type}, type, stateBytes};
    runtime.registerAggregate(code);
    return aggregate(code, {col(column)});
  };
  const kiln::Expression whole = col("whole");
  const std::tuple<const char*, kiln::Expression, kiln::Expression> pairs[] = {
      // A built-in sum of positive values also tells which groups have rows, so it keeps less.
      {"sum", own("total", "BIGINT", 8, "whole"), sum(whole)},
      {"signed sum", own("total", "BIGINT", 8, "signed"), sum(col("signed"))},
      {"avg", own("mean", "DOUBLE", 16, "real"), avg(col("real"))},
      {"max", own("highest", "BIGINT", 8, "whole"), max(whole)},
      {"max - min", own("width", "BIGINT", 16, "whole"), max(whole) - min(whole)}};

  std::printf("Aggregates over %zu rows, milliseconds; many is %zu groups\n", rows, rows / 8);
  std::printf("  %-10s %-13s %9s %9s %6s\n", "", "groups", "host's", "built-in", "ratio");
  for (const auto& [name, hosts, builtIn] : pairs) {
    for (const std::string groups : {"1", "8", "1,000", "many, dense", "many, sparse"}) {
      const auto prepared = [&](const kiln::Expression& value) {
        return runtime.prepare(
            runtime.scan("samples")
                .groupBy(groups == "1" ? std::vector<kiln::Expression>() : std::vector{col(groups)},
                         {value.cast("DOUBLE").as("value")})
                .groupBy({}, {max(col("value"))}));
      };
      const auto [ownMs, builtInMs] = race(prepared(hosts), prepared(builtIn));
      std::printf("  %-10s %-13s %9.3f %9.3f %6.2f\n", name, groups.c_str(), ownMs, builtInMs,
                  ownMs / builtInMs);
    }
  }
  runtime.dropTable("samples");
}

}  // namespace

int main(int count, char** arguments) try {
  const Runtime runtime({.target = count > 1 ? arguments[1] : "auto"});
  const size_t millions = count > 2 ? std::stoul(arguments[2]) : 50;
  std::printf("%s\n", runtime.device().label().c_str());
  const auto wants = [&](std::string_view part) { return count <= 3 || arguments[3] == part; };
  if (wants("latency")) measureLatency(runtime);
  if (millions > 0 && wants("loading")) measureLoading(runtime, millions * 1'000'000);
  if (millions > 0 && wants("aggregates")) measureAggregates(runtime, millions * 1'000'000);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\nusage: EmbeddingBench [TARGET [MILLION_ROWS [PART]]]\n", error.what());
  return 1;
}
