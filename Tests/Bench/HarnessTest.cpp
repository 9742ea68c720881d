#include "kiln/bench/Harness.h"

#include <atomic>
#include <cstring>
#include <fstream>
#include <thread>

#include "CudaMgr/Bench/KernelArguments.h"
#include "Tests/Device/Fixtures.h"
#include "Tests/Support/ScratchFolder.h"

namespace kiln::bench {
namespace {

using namespace std::chrono_literals;
using device::Buffer;
using device::Device;
using device::Stream;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr TimingOptions kBrief{.warmUpSeconds = 0, .minSamples = 2, .maxSamples = 2};

TEST(Sweeps, ReadListsRangesAndArithmetic) {
  EXPECT_THAT(Axis::parse("n=3,1Ki..4Ki,float").values,
              ElementsAre("3", "1Ki", "2Ki", "4Ki", "float"));
  EXPECT_THAT(Axis::parse("n=1..20:x4,0..64:+32").values,
              ElementsAre("1", "4", "16", "0", "32", "64"));
  const auto points = sweep({Axis::parse("n=1k,2MiB"), Axis::parse("b=32,256")});
  ASSERT_EQ(points.size(), 4U);
  EXPECT_EQ(points[1].label(), "n=1k b=256");
  EXPECT_EQ(points[1].number("(n + b - 1) / b"), 4);
  EXPECT_EQ(points[2].number("-2 + n * 2"), 4'194'302);

  for (const char* bad :
       {"n", "=1", "n=", "n=1,,2", "n=4..1", "n=0..8", "n=1..8:+0", "n=1..1G:+1"}) {
    EXPECT_THROW(Axis::parse(bad), InputError) << bad;
  }
  for (const char* bad : {"", "m", "1/0", "(1", "1 2", "1.5", "4Xi", "9G*9G*9G"}) {
    EXPECT_THROW(points[0].number(bad), InputError) << bad;
  }
  EXPECT_ERROR(sweep({Axis::parse("n=1"), Axis::parse("n=2")}), InputError, "twice");
}

TEST(Timings, ADifferenceMustExceedNoiseAndThreshold) {
  const Timing timing = Timing::of({5, 1, 2, 4, 100});
  EXPECT_EQ(timing.medianMs, 4);
  EXPECT_EQ(timing.spread, 0.75);
  EXPECT_EQ(timing.maxMs, 100);

  const auto at = [](double ms, double spread) { return Timing{ms, 0, 0, spread, 100}; };
  EXPECT_EQ(compare(at(1, 0.001), at(1.03, 0.001)), Change::Slower);
  EXPECT_EQ(compare(at(1, 0.001), at(0.97, 0.001)), Change::Faster);
  EXPECT_EQ(compare(at(1, 0.001), at(1.01, 0.001)), Change::WithinNoise);
  EXPECT_EQ(compare(at(1, 0.05), at(1.03, 0.05)), Change::WithinNoise);
}

TEST(Reports, EveryFormatQuotesWhatItMust) {
  const Report report{"GPU",
                      4e9,
                      {{.name = "f<a,\"b\">",
                        .parameters = {{{"n", "1Mi"}}},
                        .cold = Timing::of({2}),
                        .bytes = 2'000'000,
                        .kernel = KernelUse{256, 40, 0, 0.75},
                        .warning = "Throttled"},
                       {.name = "g", .error = "No\nluck"}}};
  EXPECT_THAT(report.table(), testing::ContainsRegex("2.000 ms +0.0% +1.00 +25.0% +256 +40 +75%"));
  EXPECT_THAT(report.table(), HasSubstr("(!) Throttled\ng: No\nluck"));
  EXPECT_THAT(report.csv(), HasSubstr("GPU,\"f<a,\"\"b\"\">\",1Mi,2,2,2,0,1,,"));
  EXPECT_THAT(report.json(),
              HasSubstr(R"("f<a,\"b\">", "parameters": {"n": "1Mi"}, "cold_ms": 2,)"));
  EXPECT_THAT(report.json(), HasSubstr(R"("error": "No\u000aluck")"));
  EXPECT_THAT(report.svg(), HasSubstr("f&#60;a,\"b\"&#62; n=1Mi"));
}

TEST(Reports, ARooflineHasTheRowsWithFlopsAndBytes) {
  Report report{"GPU", 1e12, {{.name = "plain", .hot = Timing::of({1}), .bytes = 1000}}, 1e13};
  EXPECT_ERROR(report.roofline(), InputError, "flops");
  report.measurements.push_back(
      {.name = "busy", .hot = Timing::of({1}), .bytes = 1'000'000, .flops = 1'000'000'000});
  const std::string stated = report.roofline();
  EXPECT_THAT(stated, testing::AllOf(HasSubstr("1: busy"), testing::Not(HasSubstr("plain")),
                                     HasSubstr("1000 GB/s, 10000 GFLOP/s")));
  report.measurements.back().counters = {.memoryReadBytes = 4 << 20, .l2HitRate = 0.25};
  EXPECT_NE(report.roofline(), stated);
  EXPECT_THAT(report.table(),
              testing::ContainsRegex("memory read.*\nbusy +4.0 MiB +0 B +0 B +25%"));
  EXPECT_THAT(report.json(),
              HasSubstr(R"("flops_per_second": 1e+12, "memory_read_bytes": 4194304)"));
}

TEST(Sampling, StopsWhenTheNoiseIsLowOrTheSamplesAreSpent) {
  Harness harness(Device::cpu(), {.warmUpSeconds = 0, .maxSamples = 500, .maxSeconds = 1000});
  const auto alternating = [&](double other) {
    int calls = 0;
    return harness.measure("", {}, [&] { return ++calls % 2 == 0 ? 1 : other; }).hot->samples;
  };
  EXPECT_EQ(alternating(1), 10U);
  EXPECT_THAT(alternating(1.02), testing::AllOf(testing::Gt(50U), testing::Lt(80U)));
  EXPECT_EQ(alternating(2), 500U);
  EXPECT_ERROR(Harness(Device::cpu(), {.minSamples = 0}), InputError, "samples");
}

using Harnesses = device::TargetFixture;

TEST_P(Harnesses, ResetsBeforeEveryRunAndOtherwiseBatches) {
  Harness harness(target(), kBrief);
  std::string order;
  Work work{.run = [&](const Stream&) { order += 'w'; }, .reset = [&](auto&) { order += 'r'; }};
  Measurement result = harness.measure(work);
  EXPECT_EQ(order, "rwrwrwrwrw");
  EXPECT_EQ(result.cold->samples, 2U);
  EXPECT_EQ(result.batch, 1U);

  order.clear();
  work.reset = nullptr;
  result = harness.measure(work);
  EXPECT_EQ(order.size(), 3 + 2 * result.batch);
  EXPECT_EQ(harness.report().measurements.size(), 2U);
}

TEST_P(Harnesses, TimesWorkThatWaitsAndGoesOnAfterAFailure) {
  Harness harness(target(), kBrief);
  harness.forEachPoint("nap", {Axis::parse("ms=oops,5")}, [&](const SweepPoint& point) {
    const std::chrono::milliseconds nap(point.number("ms"));
    harness.measure({.run = [nap](const Stream& stream) {
      stream.enqueue([nap] { std::this_thread::sleep_for(nap); });
      stream.synchronize();
    }});
  });
  const std::vector<Measurement>& rows = harness.report().measurements;
  ASSERT_EQ(rows.size(), 2U);
  EXPECT_THAT(rows[0].error, HasSubstr("oops"));
  EXPECT_GE(rows[1].cold->minMs, 4.9);
}

TEST_P(Harnesses, WarnOfARateThatNoMemoryHas) {
  const Buffer data = Buffer::allocate(target(), 1 << 20);
  Work work{.run = [&](const Stream& stream) { stream.fill(data, 1); }};
  for (const bool cold : {true, false}) {
    TimingOptions options = kBrief;
    options.cold = cold;
    options.hot = !cold;
    Harness harness(target(), options);
    for (const bool crossesBus : {true, false}) {
      work.crossesBus = crossesBus;
      work.bytes = uint64_t{1} << 50;
      EXPECT_THAT(harness.measure(work).warning, HasSubstr("fewer bytes"));
      work.bytes = 1;
      EXPECT_THAT(harness.measure(work).warning, testing::Not(HasSubstr("fewer bytes")));
    }
    EXPECT_THAT(harness.report().table(), HasSubstr("(!) "));
  }
}

void spinOnHost(const uint64_t*, const device::HostWorker* worker) {
  while (!worker->shouldStop()) std::this_thread::yield();
}

TEST_P(Harnesses, TheWatchdogStopsAKernelThatPolls) {
  const auto kernel =
      onGpu() ? createDeviceKernel(device::Module::load(target(), testKernelsFatbin()), "spin")
              : createDeviceKernel(target(), spinOnHost, "spin");
  TimingOptions options = kBrief;
  options.watchdogSeconds = 0.05;
  Harness harness(target(), options);
  const Work work = Work::launching(*kernel, {}, {device::bufferOf(target(), {0})});
  EXPECT_EQ(work.kernel.has_value(), onGpu());
  EXPECT_THROW(harness.measure(work), TimeoutError);
  EXPECT_EQ(kernel->stopReason(), device::StopReason::Watchdog);
}

TEST_P(Harnesses, GiveTheHostsTimeAndRunOnceForAProfiler) {
  int runs = 0;
  const Work work{.run = [&](const Stream&) {
    ++runs;
    std::this_thread::sleep_for(2ms);
  }};
  const Measurement row = Harness(target(), {.profile = true}).measure(work);
  EXPECT_EQ(runs, 1);
  EXPECT_FALSE(row.cold || row.hot);
  EXPECT_GE(Harness(target(), {.minSamples = 1, .maxSamples = 1}).measure(work).host.value().minMs,
            2);
}

TEST_P(Harnesses, CountWhatMemoryMoves) {
  TimingOptions options = kBrief;
  options.counters = true;
  std::optional<Harness> harness;
  try {
    harness.emplace(target(), options);
  } catch (const UnsupportedError& error) {
    if (onGpu()) GTEST_SKIP() << error.what();
    EXPECT_THAT(error.what(), HasSubstr("The CPU has no hardware counters"));
    return;
  }
  constexpr unsigned kCount = 64 << 20;
  const auto kernel =
      createDeviceKernel(device::Module::load(target(), testKernelsPtx()), "addOffset");
  const Counters counters =
      harness->measure(Work::launching(*kernel, {}, {allocate<int>(kCount), kCount}))
          .counters.value();
  EXPECT_NEAR(counters.memoryReadBytes / (4.0 * kCount), 1, 0.05);
  EXPECT_GT(counters.achievedOccupancy, 0.25);
}

ON_BOTH_TARGETS(Harnesses);

class UserArguments : public testing::Test {
 protected:
  template <typename T>
  std::string npy(const std::string& name, const std::string& header, const std::vector<T>& data) {
    std::string path = folder_ / name;
    std::ofstream file(path, std::ios::binary);
    file << "\x93NUMPY\x01" << '\0' << static_cast<char>(header.size()) << '\0' << header;
    file.write(reinterpret_cast<const char*>(data.data()), data.size() * sizeof(T));
    return path;
  }
  KernelArguments make(const UserKernel& kernel) const { return {cpu_, kernel, point_}; }
  template <typename T>
  std::vector<T> valuesOf(const std::string& argument, uint64_t seed = 0) const {
    return make({.arguments = {argument}, .seed = seed}).list()[0].buffer().template read<T>();
  }

  const std::string floats_ = "{'descr': '<f4', 'fortran_order': False, 'shape': (1, 3), }";
  const Device cpu_ = Device::cpu();
  const SweepPoint point_{{{"n", "3"}}};
  ScratchFolder folder_;
};

TEST_F(UserArguments, AreFilledAsTheySay) {
  EXPECT_THAT(valuesOf<int16_t>("i16[n+1]=iota"), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(valuesOf<double>("f64[2]=-1.5"), ElementsAre(-1.5, -1.5));
  EXPECT_THAT(valuesOf<uint16_t>("f16[1]=n"), ElementsAre(0x4200));
  EXPECT_THAT(valuesOf<uint32_t>("u32[1k]=random:n"),
              testing::AllOf(testing::Each(testing::Lt(3U)), testing::Contains(2)));
  EXPECT_EQ(valuesOf<float>("f32[9]", 1), valuesOf<float>("f32[9]=random", 1));
  EXPECT_NE(valuesOf<float>("f32[9]", 1), valuesOf<float>("f32[9]", 2));
  npy<float>("x3.npy", floats_, {1, 2, 3});
  EXPECT_THAT(valuesOf<float>(folder_ / "x{n}.npy"), ElementsAre(1, 2, 3));

  const KernelArguments scalar = make({.arguments = {"i16=n*2"}});
  ASSERT_EQ(scalar.list()[0].size(), 2U);
  EXPECT_EQ(*static_cast<const int16_t*>(scalar.list()[0].data()), 6);
}

TEST_F(UserArguments, MayBeSmallFloats) {
  EXPECT_THAT(valuesOf<uint16_t>("bf16[2]=iota"), ElementsAre(0, 0x3F80));
  EXPECT_THAT(valuesOf<uint8_t>("e4m3[1]=-1000"), ElementsAre(0xFE));
  EXPECT_THAT(valuesOf<uint8_t>("e5m2[1]=1.5"), ElementsAre(0x3E));
  const std::string path = npy<uint16_t>("b.npy", "{'descr': '<V2', 'shape': (1,), }", {0x4040});
  EXPECT_ERROR(make({.arguments = {path}}), InputError, "bf16:x.npy");
  EXPECT_ERROR(make({.arguments = {"e4m3:" + path}}), InputError, "<V2");
  Work work;
  EXPECT_NO_THROW(make({.arguments = {"bf16:" + path}, .expected = {{1, "3"}}}).review(work));
  EXPECT_ERROR(make({.arguments = {"bf16[1]=2"}, .expected = {{1, path}}}).review(work),
               ExecutionError, "is 2, not 3");
}

TEST_F(UserArguments, MayBeStructsThatAreLaidOutAsInC) {
  struct Parameters {
    int8_t flag;
    const float* in;
    struct {
      int16_t low;
      int32_t high;
    } range;
    float* out;
    uint8_t last;
  } given{};
  const KernelArguments arguments =
      make({.arguments = {"{i8=-1, f32[n]=2, {i16=4,i32={n}}, out:f32[n], u8=9}"},
            .expected = {{1, "5"}}});
  ASSERT_EQ(arguments.list()[0].size(), sizeof(given));
  std::memcpy(&given, arguments.list()[0].data(), sizeof(given));
  EXPECT_THAT((std::tuple(given.flag, given.in[2], given.range.low, given.range.high, given.last)),
              testing::FieldsAre(-1, 2, 4, 3, 9));
  Work work;
  EXPECT_ERROR(arguments.review(work), ExecutionError, "3 of 3");
  std::fill_n(given.out, 3, 5);
  arguments.review(work);
  EXPECT_EQ(work.bytes, 24U);
}

TEST_F(UserArguments, ServeTheNextPointWhereTheyAreAlike) {
  const UserKernel kernel{.arguments = {"f32[4]=1", "f32[4]=v"}};
  const auto first =
      std::make_shared<const KernelArguments>(cpu_, kernel, SweepPoint{{{"v", "2"}}});
  first->list()[0].buffer().write(std::vector<float>{7});
  const KernelArguments second(cpu_, kernel, {{{"v", "3"}}}, first);
  EXPECT_EQ(second.list()[0].buffer().hostPointer(), first->list()[0].buffer().hostPointer());
  EXPECT_THAT(second.list()[0].buffer().read<float>(), testing::Each(1));
  EXPECT_THAT(second.list()[1].buffer().read<float>(), testing::Each(3));
}

TEST_F(UserArguments, AreCheckedAndOnlyChangedInputsAreReset) {
  const UserKernel kernel{.arguments = {"f32[n]=1", "f32[n]=2", "out:f32[n]"},
                          .expected = {{3, npy<float>("y.npy", floats_, {1, 2, 3})}}};
  KernelArguments arguments = make(kernel);
  const auto list = arguments.list();
  Work wrong;
  list[2].buffer().write(std::vector<float>{1, 2.5, 3});
  EXPECT_ERROR(arguments.review(wrong), ExecutionError,
               "1 of 3 values are wrong; element 1 is 2.5");

  Work work;
  list[2].buffer().write(std::vector<float>{1, 2.000001, 3});
  list[1].buffer().write(std::vector<float>{7});
  arguments.review(work);
  EXPECT_EQ(work.bytes, 4 * 12U);
  work.reset(cpu_.defaultStream());
  EXPECT_THAT(list[1].buffer().read<float>(), ElementsAre(2, 2, 2));
  EXPECT_EQ(list[2].buffer().read<float>()[2], 3);
}

TEST_F(UserArguments, BadOnesAreExplained) {
  for (const char* bad : {"{i32=1", "{}", "{i32=1,}", "{{i32=1}", "f32]", "f32", "f8[1]", "f32[n",
                          "out:i32=1", "q=1", ""}) {
    EXPECT_ERROR(make({.arguments = {bad}}), InputError, "write TYPE=VALUE") << bad;
  }
  const auto expectBad = [&](const std::string& argument, const char* words) {
    EXPECT_ERROR(make({.arguments = {argument}}), InputError, words);
  };
  expectBad("u8=256", "Argument 1 (u8=256): 256 does not fit u8");
  expectBad("f32[-1]", "out of the range");
  expectBad("missing.npy", "Cannot read missing.npy");
  expectBad(npy<float>("cut.npy", floats_, {1, 2}), "cut off");
  expectBad(npy<float>("big.npy", "{'descr': '>f4', 'shape': (), }", {1}), ">f4");
  expectBad(npy<float>("odd.npy", "{'descr': '<f4', 'shape': (1, }", {1}), "damaged");
  expectBad(
      npy<char>("f.npy", "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 2)}", {1, 2, 3, 4}),
      "Fortran");
  EXPECT_ERROR(make({.arguments = {"i32=1"}, .expected = {{1, "1"}}}), InputError, "no buffer");
  EXPECT_ERROR(
      make({.arguments = {"i32[3]"}, .expected = {{1, npy<float>("y.npy", floats_, {1, 2, 3})}}}),
      InputError, "holds f32[3], but its argument is i32[3]");
}

}  // namespace
}  // namespace kiln::bench
