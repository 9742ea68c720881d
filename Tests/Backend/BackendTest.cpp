#include <gmock/gmock.h>

#include <cmath>
#include <cstring>
#include <random>
#include <thread>

#include "QueryEngine/Target/Backend/Compiler.h"
#include "QueryEngine/Target/Backend/LoadedKernels.h"
#include "Shared/Text.h"
#include "Tests/Backend/TestKernels.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

class BackendTest : public testing::TestWithParam<TargetKind> {
 protected:
  void SetUp() override {
    if (const auto why = whyUnavailable(GetParam())) GTEST_SKIP() << *why;
    device_ = openDevice(GetParam(), 0, std::make_shared<ThreadPool>(1));
    backend_ = makeBackend(device_);
  }

  /// Requires the same bits of both tiers.
  template <typename Result, typename Input>
  std::vector<Result> map(const std::vector<Input>& a, const std::vector<Input>& b,
                          RowFunction function) {
    const StopToken stop;
    const auto kernel =
        backend_->compileTiered(mapKernel(GetParam(), function), Backend::Tier::Quick, stop);
    const auto quick = launch<Result>(kernel->code(), a, b);
    kernel->tune(stop);
    const auto tuned = launch<Result>(kernel->code(), a, b);
    EXPECT_TRUE(
        std::ranges::equal(std::as_bytes(std::span(quick)), std::as_bytes(std::span(tuned))));
    return tuned;
  }

  template <typename Result, typename Input>
  std::vector<Result> launch(const PipelineKernel& kernel, const std::vector<Input>& a,
                             const std::vector<Input>& b) {
    const StopToken stop;
    const auto queue = device_->makeQueue(stop);
    std::vector<char> slots(a.size() * kSlotBytes);
    const auto upload = [&](const std::vector<Input>& values) {
      for (size_t i = 0; i < values.size(); ++i) {
        std::memcpy(&slots[i * kSlotBytes], &values[i], sizeof(Input));
      }
      DeviceMemory memory = queue->allocate(slots.size());
      queue->upload(memory.address(), slots.data(), slots.size());
      return memory;
    };
    const DeviceMemory left = upload(a);
    const DeviceMemory right = upload(b);
    const DeviceMemory out = queue->allocate(slots.size());
    queue->launch(kernel, 1, {{a.size(), left.address(), right.address(), out.address()}});
    queue->download(slots.data(), out.address(), slots.size());
    std::vector<Result> results(a.size());
    for (size_t i = 0; i < results.size(); ++i) {
      std::memcpy(&results[i], &slots[i * kSlotBytes], sizeof(Result));
    }
    return results;
  }

  /// Runs `generated` on values of `type`, and requires the bits that `expected` gives.
  template <typename Input, typename Generated, typename Expected>
  void expectSame(IrType type, const std::vector<Input>& a, const std::vector<Input>& b,
                  Generated generated, Expected expected) {
    using Result = decltype(expected(a[0], b[0]));
    const auto results = map<Result>(a, b, [&](Emitter& emit, const Value& x, const Value& y) {
      const Value left = emit.load(type, x);
      return generated(left, emit.load(type, y));
    });
    for (size_t i = 0; i < a.size(); ++i) {
      using Bits = std::array<char, sizeof(Result)>;
      ASSERT_EQ(std::bit_cast<Bits>(results[i]), std::bit_cast<Bits>(expected(a[i], b[i])))
          << testing::PrintToString(a[i]) << ", " << testing::PrintToString(b[i]);
    }
  }

  std::shared_ptr<ComputeDevice> device_;
  std::unique_ptr<Backend> backend_;
};

/// Of every width and both signs, with the long runs of equal bits that carries and ties need.
/// Never 0 or the minimum.
std::vector<Int128> wideIntegers(uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Int128> values;
  while (values.size() < 10'000) {
    UInt128 bits = UInt128{random()} << 64 | random();
    if (random() % 2 == 0) {
      bits = (UInt128{1} << random() % 128) - (UInt128{1} << random() % 128) +
             (UInt128{1} << random() % 128) + random() % 3 - 1;
    }
    bits >>= random() % 2 == 0 ? 0 : random() % 128;
    const auto value = static_cast<Int128>(random() % 2 == 0 ? bits : -bits);
    if (value != 0 && value != kInt128Min) values.push_back(value);
  }
  return values;
}

TEST_P(BackendTest, DividesWideIntegers) {
  auto a = wideIntegers(1);
  auto b = wideIntegers(2);
  a.insert(a.end(), {INT64_MIN, kInt128Min, kInt128Min, 0});
  b.insert(b.end(), {-1, 1, kInt128Min, kInt128Min});
  const auto quotient = [](auto x, auto y) { return x / y; };
  const auto rest = [](auto x, auto y) { return x % y; };
  const auto byConstant = [](auto x, auto) { return x / powerOfTen(20) + x % 1000; };
  expectSame(kI128, a, b, quotient, quotient);
  expectSame(kI128, a, b, rest, rest);
  expectSame(kI128, a, b, byConstant, byConstant);
  expectSame(kI128, a, b, divideUnsigned, [](UInt128 x, UInt128 y) { return x / y; });
  expectSame(kI128, a, b, remainderUnsigned, [](UInt128 x, UInt128 y) { return x % y; });
  constexpr IrType kI192 = IrType::integer(192);
  expectSame(
      kI128, a, b, [&](Value x, Value y) { return (x.to(kI192) / y.to(kI192)).to(kI128); },
      quotient);
}

TEST_P(BackendTest, DetectsOverflowOfWideProducts) {
  expectSame(
      kI128, wideIntegers(3), wideIntegers(4),
      [](Value x, Value y) {
        return withOverflow(IntOp::Multiply, x, y).overflowed.toUnsigned(kI8);
      },
      [](Int128 x, Int128 y) -> char { return __builtin_mul_overflow(x, y, &x); });
}

TEST_P(BackendTest, RoundsWideIntegersToFloatsOnce) {
  const auto a = wideIntegers(5);
  const auto expectConversion = [&](auto generated, auto expected) {
    expectSame(
        kI128, a, a, [&](Value x, Value) { return generated(x); },
        [&](Int128 x, Int128) { return expected(x); });
  };
  expectConversion([](Value x) { return x.to(kF64); }, [](Int128 x) -> double { return x; });
  expectConversion([](Value x) { return x.to(kF32); }, [](Int128 x) -> float { return x; });
  expectConversion([](Value x) { return x.toUnsigned(kF64); },
                   [](UInt128 x) -> double { return x; });
  expectConversion([](Value x) { return x.toUnsigned(kF32); },
                   [](UInt128 x) -> float { return x; });
  expectConversion([](Value x) { return (x.to(IrType::integer(192)) << 40).to(kF64); },
                   [](Int128 x) { return static_cast<double>(x) * 0x1p40; });
}

TEST_P(BackendTest, CutsFloatsToWideIntegers) {
  std::vector<double> a = {0.9, -0.9, 0x1p63, -0x1p63, -0x1p127};
  for (const Int128 value : wideIntegers(6)) a.push_back(static_cast<double>(value) / 1.5);
  expectSame(
      kF64, a, a, [](Value x, Value) { return x.to(kI128); },
      [](double x, double) { return static_cast<Int128>(x); });
  expectSame(
      kF64, std::vector{0x1.8p127}, {0.0}, [](Value x, Value) { return x.toUnsigned(kI128); },
      [](double x, double) { return static_cast<UInt128>(x); });
}

TEST_P(BackendTest, FloatRemainderIsExact) {
  const auto generated = [](Value x, Value y) { return x % y; };
  const auto expected = [](auto x, auto y) { return std::fmod(x, y); };
  expectSame<double>(kF64, {1e18, -1e300, 5.5, -4, 1}, {3, 7e-300, -2, 2, INFINITY}, generated,
                     expected);
  expectSame<float>(kF32, {1e18F, -1e30F, 5.5F}, {3, 7e-30F, -2}, generated, expected);
}

TEST_P(BackendTest, DoesNotFuseMultiplyAndAdd) {
  expectSame<double>(
      kF64, {1 + 0x1p-30}, {1 + 0x1p-29}, [](Value x, Value y) { return x * x - y; },
      [](double, double) { return 0.0; });
}

TEST_P(BackendTest, MathsMatchesTheHostsLibm) {
  const std::vector<double> a = {0, 1e-300, 0.3, -0.7, 1, 2.5, -31, 700, 1e22, INFINITY, NAN};
  const std::vector<double> b(a.rbegin(), a.rend());
  const auto expectClose = [&](std::string_view name, size_t arity, auto expected) {
    const auto results = map<double>(a, b, [&](Emitter& emit, const Value& x, const Value& y) {
      std::vector<Value> arguments = {emit.load(kF64, x), emit.load(kF64, y)};
      arguments.resize(arity);
      return name.starts_with("llvm.") ? emit.callIntrinsic(name, kF64, arguments)
                                       : emit.callRuntime(concat("kiln_", name), kF64, arguments);
    });
    for (size_t i = 0; i < a.size(); ++i) {
      const double right = expected(a[i], b[i]);
      EXPECT_THAT(results[i], GetParam() == TargetKind::Cpu
                                  ? testing::NanSensitiveDoubleNear(right, 0)
                                  : testing::NanSensitiveDoubleEq(right))
          << name << " of " << a[i];
    }
  };
  const std::pair<const char*, double (*)(double)> unary[] = {
      {"exp", exp},   {"log", log},   {"log2", log2}, {"log10", log10}, {"cbrt", cbrt},
      {"sin", sin},   {"cos", cos},   {"tan", tan},   {"asin", asin},   {"acos", acos},
      {"atan", atan}, {"sinh", sinh}, {"cosh", cosh}, {"tanh", tanh},   {"llvm.sin", sin}};
  for (const auto& [name, function] : unary) {
    expectClose(name, 1, [&](double x, double) { return function(x); });
  }
  expectClose("pow", 2, [](double x, double y) { return std::pow(x, y); });
  expectClose("atan2", 2, [](double x, double y) { return std::atan2(x, y); });
}

TEST_P(BackendTest, CompilesAKernelOnceForAllThreads) {
  std::vector<std::shared_ptr<PipelineKernel>> kernels(4);
  {
    std::vector<std::jthread> threads;
    for (auto& kernel : kernels) {
      threads.emplace_back([&] { kernel = backend_->compile(addKernel(GetParam(), 1)); });
    }
  }
  EXPECT_THAT(kernels, testing::Each(kernels[0]));
  EXPECT_NE(backend_->compile(addKernel(GetParam(), 2)), kernels[0]);
  EXPECT_EQ(backend_->cacheCounts().compiles, 2U);
  EXPECT_EQ(backend_->cacheCounts().hits, 3U);
}

INSTANTIATE_TEST_SUITE_P(Targets, BackendTest, testing::Values(TargetKind::Cpu, TargetKind::Cuda),
                         [](const auto& info) {
                           return info.param == TargetKind::Cpu ? "Cpu" : "Cuda";
                         });

std::string ptxOf(RowFunction function, int computeCapability = 90) {
  return makeOfflineCudaBackend(computeCapability)->assembly(mapKernel(TargetKind::Cuda, function));
}

Value loadWord(Emitter& emit, const Value& a, const Value& /*unused*/) {
  return emit.load(kI64, a);
}

TEST(OfflineBackendTest, UsesTheLowestPtxVersion) {
  EXPECT_THAT(ptxOf(&loadWord, 75), AllOf(HasSubstr(".version 6.3"), HasSubstr(".target sm_75")));
  EXPECT_THAT(ptxOf(&loadWord, 90), AllOf(HasSubstr(".version 7.8"), HasSubstr(".target sm_90")));
}

TEST(OfflineBackendTest, ChoosesAKnownArchitecture) {
  EXPECT_EQ(cudaArchitecture(95).processor, "sm_90");
  EXPECT_THROW(cudaArchitecture(61), UnsupportedError);
  for (const int unknown : {-1, 61, 95, INT32_MAX}) {
    EXPECT_THROW(makeOfflineCudaBackend(unknown), InputError);
  }
}

TEST(OfflineBackendTest, UnrollsLanesOfWideLoadsIntoRegisters) {
  const std::string ptx = ptxOf([](Emitter& emit, const Value& a, const Value&) {
    const Variable sum = emit.variable(emit.constant(kI64, 0));
    const auto addLane = [&](const Value& lane) {
      sum.set(sum.get() + emit.extractLane(emit.loadInvariant(kI16.vector(8), a), lane).to(kI64));
    };
    emit.forRange(emit.constant(kI32, 0), 8, 1, addLane, Unroll::Fully);
    return sum.get();
  });
  EXPECT_THAT(ptx,
              AllOf(HasSubstr("ld.param"), HasSubstr("ld.global.nc.v"), Not(HasSubstr(".local"))));
  EXPECT_EQ(ptx.find("ld.global"), ptx.rfind("ld.global"));
}

TEST(OfflineBackendTest, RuntimeKeepsVectorsInRegisters) {
  const std::string ptx = ptxOf([](Emitter& emit, const Value& a, const Value& b) {
    return emit.callRuntime("kiln_find_0", kI32,
                            {a, emit.load(kI32, a), b, emit.load(kI32, b), emit.load(kI64, b)});
  });
  EXPECT_THAT(ptx, AllOf(HasSubstr(".v4."), Not(HasSubstr(".local"))));
}

TEST(OfflineBackendTest, NamesABadRuntimeCall) {
  const auto calling = [](const char* name) {
    return [name] {
      ptxOf([&](Emitter& emit, const Value& a, const Value&) {
        return emit.callRuntime(name, kF64, {emit.load(kF32, a)});
      });
    };
  };
  EXPECT_THAT(calling("kiln_exp"),
              ThrowsMessage<Error>(HasSubstr("as `double (float)`, but it is `double (double)`")));
  EXPECT_THAT(calling("getenv"), ThrowsMessage<Error>(HasSubstr("getenv, which the runtime")));
}

TEST(OfflineBackendTest, GivesTheVerifiersMessage) {
  const auto useOutsideItsBranch = [](Emitter& emit, const Value& a, const Value& b) {
    Value inner;
    emit.ifThen(emit.load(kI64, a) == 0, [&] { inner = emit.load(kI64, b); });
    return inner;
  };
  EXPECT_THAT([&] { ptxOf(useOutsideItsBranch); },
              ThrowsMessage<Error>(HasSubstr("does not dominate")));
}

TEST(OfflineBackendTest, RefusesWhatTheGpuLacks) {
  const auto exp2 = [](Emitter& emit, const Value& a, const Value&) {
    return emit.callIntrinsic("llvm.exp2", kF64, {emit.load(kF64, a)});
  };
  EXPECT_THAT([&] { ptxOf(exp2); }, ThrowsMessage<UnsupportedError>(HasSubstr("llvm.exp2")));
}

TEST(OfflineBackendTest, OutlivesAFatalErrorInLlvm) {
  const auto reduce = [](Emitter& emit, const Value& a, const Value&) {
    return emit.callIntrinsic("llvm.nvvm.redux.sync.add", kI32,
                              {emit.load(kI32, a), emit.constant(kI32, -1)});
  };
  EXPECT_THAT([&] { ptxOf(reduce, 75); }, ThrowsMessage<UnsupportedError>(HasSubstr("redux")));
  EXPECT_THAT(ptxOf(reduce, 80), HasSubstr("redux.sync.add"));
}

TEST_P(BackendTest, AStoppedCompileIsNotKept) {
  StopToken stop;
  stop.request();
  EXPECT_THROW(backend_->compile(addKernel(GetParam(), 77), &stop), InterruptedError);
  EXPECT_EQ(backend_->cacheCounts().compiles, 0U);
  EXPECT_NE(backend_->compile(addKernel(GetParam(), 77)), nullptr);
}

TEST(LoadedKernelsTest, LoadsItselfWhatAStoppedQueryWasLoading) {
  LoadedKernels cache(2);
  std::jthread waiter;
  bool waiterLoaded = false;
  const auto stoppedLoad = [&]() -> std::nullptr_t {
    waiter = std::jthread([&] {
      cache.getOrLoad("a", [&] {
        waiterLoaded = true;
        return nullptr;
      });
    });
    while (cache.hits() == 0) std::this_thread::yield();
    throw InterruptedError("Interrupted");
  };
  EXPECT_THROW(cache.getOrLoad("a", stoppedLoad), InterruptedError);
  waiter.join();
  EXPECT_TRUE(waiterLoaded);
}

TEST(LoadedKernelsTest, DropsTheLeastRecentlyUsedAndForgetsFailures) {
  LoadedKernels cache(2);
  std::string loads;
  for (const char key : std::string("abacab")) {
    cache.getOrLoad({key}, [&] {
      loads += key;
      return nullptr;
    });
  }
  EXPECT_EQ(loads, "abcb");

  EXPECT_THROW(cache.getOrLoad("d", []() -> std::nullptr_t { throw Error("failed"); }), Error);
  EXPECT_NO_THROW(cache.getOrLoad("d", [] { return nullptr; }));
}

}  // namespace
}  // namespace kiln
