#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <future>
#include <thread>

#include "CudaMgr/Cuda/Image.h"
#include "CudaMgr/Cuda/KernelName.h"
#include "Tests/Device/Fixtures.h"

namespace kiln::device {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

// The CPU's versions of Kernels.cu.

void addOffset(const uint64_t* arguments, const HostWorker* worker) {
  auto* values = reinterpret_cast<int*>(arguments[0]);
  for (uint64_t i = worker->index; i < arguments[1]; i += worker->count) values[i] += 7;
}

void numberBlocks(const uint64_t* arguments, const HostWorker* worker) {
  const uint64_t row = worker->index / worker->grid.x;
  reinterpret_cast<unsigned*>(arguments[0])[worker->index] =
      100 * (row / worker->grid.y) + 10 * (row % worker->grid.y) + worker->index % worker->grid.x;
}

template <typename Condition>
void spinUntil(Condition stopped, uint64_t gaveUp) {
  const auto end = std::chrono::steady_clock::now() + 5s;
  while (!stopped() && std::chrono::steady_clock::now() < end) std::this_thread::yield();
  if (!stopped()) std::atomic_ref(*reinterpret_cast<unsigned*>(gaveUp)) = 1;
}

void spin(const uint64_t* arguments, const HostWorker* worker) {
  spinUntil([worker] { return worker->shouldStop(); }, arguments[0]);
}

void spinOnControl(const uint64_t* arguments, const HostWorker*) {
  auto* control = reinterpret_cast<KernelControl::Header*>(arguments[0]);
  const std::atomic_ref flag(*reinterpret_cast<uint32_t*>(control->hostStopFlag));
  spinUntil([flag] { return flag != 0; }, arguments[1]);
  std::atomic_ref(control->status) = flag.load();
}

template <typename Action>
std::jthread soon(Action action) {
  return std::jthread([action] {
    std::this_thread::sleep_for(20ms);
    action();
  });
}

class Kernels : public TargetFixture {
 protected:
  static std::unique_ptr<DeviceKernel> make(const std::string& name, HostFunction function,
                                            const std::vector<size_t>& parameterBytes) {
    if (onGpu()) return createDeviceKernel(Module::load(target(), testKernelsFatbin()), name);
    return createDeviceKernel(target(), function, name, {.parameterBytes = parameterBytes});
  }
};
ON_BOTH_TARGETS(Kernels);

TEST_P(Kernels, RefuseWrongArgumentsAndShapes) {
  const auto kernel = make("addOffset", addOffset, {8, 4});
  const Buffer values = bufferOf(target(), {1});
  EXPECT_EQ(kernel->name(), "addOffset");
  EXPECT_ERROR(kernel->launch({}, {values}), InputError, "takes 2 arguments, but got 1");
  EXPECT_ERROR(kernel->launch({}, {values, 1.0}), InputError, "Argument 2");
  EXPECT_ERROR(kernel->launch({.grid = {1, 0}}, {values, 1}), InputError, "empty");
  EXPECT_ERROR(kernel->launch({.grid = {1, 65536}}, {values, 1}), InputError, "out of range");
  const Stream foreign(Device::cpu(1));
  EXPECT_ERROR(kernel->launch({.stream = &foreign}, {values, 1}), InputError, "another device");
  EXPECT_THAT(values.read<int>(), ElementsAre(1));
}

TEST_P(Kernels, ArmingKeepsOrClearsAPendingAbort) {
  const auto kernel = make("spin", spin, {8});
  kernel->abort();
  kernel->initializeDynamicWatchdog(true, 0);
  EXPECT_EQ(kernel->stopReason(), StopReason::Watchdog);
  kernel->initializeDynamicWatchdog(false, 0);
  EXPECT_EQ(kernel->stopReason(), StopReason::None);
  kernel->abort();
  kernel->initializeDynamicWatchdog(true, 0);
  EXPECT_EQ(kernel->stopReason(), StopReason::Watchdog);
}

using RunningKernels = Kernels;
ON_BOTH_TARGETS(RunningKernels);

TEST_P(RunningKernels, DefaultGridCoversTheDataAndIsTimed) {
  const auto kernel = make("addOffset", addOffset, {8, 4});
  EXPECT_GE(kernel->occupancy().residentBlocks, target().info().multiprocessors);
  const Buffer values = bufferOf(target(), countFrom(0, 1'000'003));
  DeviceClock clock = kernel->makeClock();
  clock.start();
  kernel->launch({}, {values, 1'000'003});
  EXPECT_GT(clock.stop(), 0);
  EXPECT_TRUE(values.read<int>() == countFrom(7, 1'000'003));
}

TEST_P(RunningKernels, GridsHaveThreeDimensionsAndOutliveTheirKernel) {
  const Stream stream(target());
  const Buffer numbers = Buffer::allocate(stream, 12 * sizeof(int));
  make("numberBlocks", numberBlocks, {8})
      ->launch({.grid = {2, 3, 2}, .block = {1}, .stream = &stream}, {numbers});
  stream.synchronize();
  EXPECT_THAT(numbers.read<int>(), ElementsAre(0, 1, 10, 11, 20, 21, 100, 101, 110, 111, 120, 121));
}

TEST_P(RunningKernels, WatchdogStopsAnEndlessLoopEachTimeItIsArmed) {
  const auto kernel = make("spin", spin, {8});
  const Buffer gaveUp = bufferOf(target(), {0});
  for (int round = 0; round < 2; ++round) {
    kernel->initializeDynamicWatchdog(false, target().info().clockKHz);
    EXPECT_EQ(kernel->stopReason(), StopReason::None);
    kernel->launch({}, {gaveUp});
    EXPECT_EQ(kernel->stopReason(), StopReason::Watchdog);
  }
  EXPECT_THAT(gaveUp.read<int>(), ElementsAre(0));
}

TEST_P(RunningKernels, InterrupterStopsAnEndlessLoopAndResets) {
  const auto kernel = make("spin", spin, {8});
  const Buffer gaveUp = bufferOf(target(), {0});
  kernel->initializeRuntimeInterrupter();
  for (int round = 0; round < 2; ++round) {
    const auto interrupter = soon([&] { kernel->interrupt(); });
    kernel->launch({}, {gaveUp});
    EXPECT_EQ(kernel->stopReason(), StopReason::Interrupted);
    kernel->resetRuntimeInterrupter();
    EXPECT_EQ(kernel->stopReason(), StopReason::None);
  }
  EXPECT_THAT(gaveUp.read<int>(), ElementsAre(0));
}

TEST_P(RunningKernels, AControlBlockStopsOnlyItsOwnLaunch) {
  const auto kernel = make("spinOnControl", spinOnControl, {8, 8});
  const Buffer gaveUp = bufferOf(target(), {0});
  const Stream first(target());
  const Stream second(target());
  const KernelControl stopped(first);
  const KernelControl running(second);
  // Another thread interrupts, and not only when asked: under a debugger, kernels never overlap.
  std::promise<void> asked;
  std::atomic<bool> bothInterrupted = false;
  const auto interrupter = soon([&] {
    stopped.interrupt();
    asked.get_future().wait_for(2s);
    bothInterrupted = true;
    running.interrupt();
  });
  kernel->launch({.grid = {1}, .block = {32}, .stream = &first}, {stopped, gaveUp});
  kernel->launch({.grid = {1}, .block = {32}, .stream = &second}, {running, gaveUp});
  EXPECT_EQ(stopped.status(), 1U);
  EXPECT_TRUE(!second.idle() || bothInterrupted);
  asked.set_value();
  EXPECT_EQ(running.status(), 1U);
  running.reset();
  EXPECT_EQ(running.status(), 0U);
  EXPECT_THAT(gaveUp.read<int>(), ElementsAre(0));
}

using Modules = GpuFixture;

TEST_F(Modules, GlobalsAreTypedAndKeepTheirModule) {
  const Module module = testModule();
  module.set("offset", 9);
  EXPECT_EQ(module.get<int>("offset"), 9);
  EXPECT_ERROR(module.get<double>("offset"), InputError, "has 4 bytes, not 8");
  EXPECT_FALSE(module.hasGlobal("absent"));
  EXPECT_ERROR(module.global("absent"), InputError, "absent");
  const Buffer survivor = testModule().global("dw_abort");
  EXPECT_THAT(survivor.read<int>(), ElementsAre(0));
}

TEST_F(Modules, BadImagesAndNamesAreExplained) {
  EXPECT_ERROR(Module::load(gpu(), ".version 7.0\n.target sm_75\nnonsense"), InputError,
               "nonsense");
  EXPECT_ERROR(Module::load(gpu(), ".version 99.0\n.target sm_75\n"), UnsupportedError, "too old");
  EXPECT_ERROR(Module::loadFile(gpu(), "/no/such.ptx"), InputError, "No such file");
  EXPECT_ERROR(Module::loadFile(gpu(), "/"), InputError, "directory");
  const std::string cubin = Module::assemble(gpu(), testKernelsPtx());
  EXPECT_ERROR(Module::load(gpu(), cubin.substr(0, cubin.size() / 2)), InputError, "cut off");
  EXPECT_ERROR(Module::load(Device::cpu(), cubin), UnsupportedError, "CPU");
  EXPECT_ERROR(createDeviceKernel(testModule(), "absent"), InputError, "numberBlocks");
  EXPECT_ERROR(createDeviceKernel(testModule(), "scale"), InputError, "Several");
}

TEST_F(Modules, KernelsRefuseWhatAGpuCannotGiveThem) {
  const auto kernel = createDeviceKernel(testModule(), "numberBlocks");
  const Buffer out = Buffer::allocate(gpu(), 4);
  EXPECT_ERROR(kernel->launch({.block = {64, 64}}, {out}), InputError, "at most 1024 threads");
  EXPECT_ERROR(kernel->launch({.sharedBytes = 1 << 20}, {out}), InputError, "shared memory");
  EXPECT_ERROR(kernel->launch({}, {Buffer::allocate(Device::cpu(), 4)}), InputError, "plain host");
}

/// It has its own sizes for the globals, and no relay.
constexpr std::string_view kOtherLayout = R"(.version 7.0
.target sm_75
.address_size 64
.visible .global .align 4 .u32 dw_cycle_budget;
.visible .global .align 8 .b8 dw_sm_cycle_start[2400];
.visible .global .align 4 .u32 runtime_interrupt_flag;
.visible .entry nothing() { ret; }
)";

TEST_F(Modules, StopGlobalsAreSetByTheirRealSize) {
  const Module module = Module::load(gpu(), kOtherLayout);
  const Buffer starts = module.global("dw_sm_cycle_start");
  gpu().defaultStream().fill(starts, 0xFF);
  const auto kernel = createDeviceKernel(module, "nothing");
  kernel->initializeDynamicWatchdog(false, uint64_t{1} << 40);
  EXPECT_EQ(module.get<int32_t>("dw_cycle_budget"), INT32_MAX);
  EXPECT_THAT(starts.read<uint64_t>(), testing::Each(0U));
  kernel->initializeRuntimeInterrupter();
  kernel->interrupt();
  EXPECT_EQ(module.get<int>("runtime_interrupt_flag"), 1);
  kernel->resetRuntimeInterrupter();
  EXPECT_EQ(module.get<int>("runtime_interrupt_flag"), 0);
}

using RunningModules = GpuFixture;

TEST_F(RunningModules, EveryFormatRunsFromMemoryAndFromAFile) {
  const std::string cubin = Module::assemble(gpu(), testKernelsPtx());
  const std::string path = testing::TempDir() + "kiln-image-" + std::to_string(getpid());
  for (const auto image : {testKernelsPtx(), std::string_view(cubin), testKernelsFatbin()}) {
    std::ofstream(path, std::ios::binary) << image;
    for (const Module& module : {Module::load(gpu(), image), Module::loadFile(gpu(), path)}) {
      EXPECT_EQ(module.get<int>("offset"), 7);
      module.set("offset", 100);
      const Buffer values = bufferOf(gpu(), {1, 2});
      createDeviceKernel(module, "addOffset")->launch({}, {values, 2});
      EXPECT_THAT(values.read<int>(), ElementsAre(101, 102));
    }
  }
  unlink(path.c_str());
}

TEST_F(RunningModules, ATemplateRunsOnEveryKindThatAGpuAddresses) {
  const auto kernel = createDeviceKernel(testModule(), "scale<int>");
  for (const MemoryKind kind : {MemoryKind::Device, MemoryKind::Pooled, MemoryKind::Managed,
                                MemoryKind::Pinned, MemoryKind::Registered}) {
    const Buffer values = bufferOf(gpu(), {1, 2, 3}, kind);
    kernel->launch({.grid = {1}, .block = {2}}, {values.slice(4), 5});
    EXPECT_THAT(values.read<int>(), ElementsAre(1, 10, 15)) << toString(kind);
  }
}

TEST_F(RunningModules, ABlockMayHaveAllOfTheSharedMemory) {
  const unsigned count = gpu().info().maxSharedBytesPerBlock / 4;
  auto expected = countFrom(0, count);
  const Buffer values = bufferOf(gpu(), expected);
  createDeviceKernel(testModule(), "reverseInShared")
      ->launch({.grid = {1}, .sharedBytes = values.size()}, {values, count});
  std::ranges::reverse(expected);
  EXPECT_TRUE(values.read<int>() == expected);
}

TEST_F(RunningModules, DroppingMemoryAndModulesWaitsForNoKernel) {
  const auto kernel = createDeviceKernel(testModule(), "spin");
  const Buffer gaveUp = bufferOf(gpu(), {0});
  kernel->initializeRuntimeInterrupter();
  {
    const Module other = testModule();
    const Buffer plain = Buffer::allocate(gpu(), 1 << 22, MemoryKind::Device);
    const Buffer pinned = Buffer::allocate(gpu(), 1 << 22, MemoryKind::Pinned);
    kernel->launch({}, {gaveUp});
  }
  kernel->interrupt();
  EXPECT_THAT(gaveUp.read<int>(), ElementsAre(0));
}

TEST_F(RunningModules, AnInterruptPassesAWaitingLoad) {
  const auto kernel = createDeviceKernel(testModule(), "spin");
  const Buffer gaveUp = bufferOf(gpu(), {0});
  kernel->initializeRuntimeInterrupter();
  const auto interrupter = soon([&] { kernel->interrupt(); });
  kernel->launch({}, {gaveUp});
  createDeviceKernel(testModule(), "addOffset");
  EXPECT_THAT(gaveUp.read<int>(), ElementsAre(0));
}

TEST_F(RunningModules, WithoutTheRelayAnInterruptTakesAnotherStream) {
  const auto kernel = createDeviceKernel(testModule(), "spin");
  const Buffer gaveUp = bufferOf(gpu(), {0});
  kernel->launch({}, {gaveUp});
  kernel->interrupt();
  EXPECT_THAT(gaveUp.read<int>(), ElementsAre(0));
}

TEST_F(RunningModules, RunInAContextThatTheCallerMade) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  ASSERT_NE(driver, nullptr);
  const auto create =
      reinterpret_cast<int (*)(void**, unsigned, int)>(dlsym(driver, "cuCtxCreate_v2"));
  const auto destroy = reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuCtxDestroy_v2"));
  void* context = nullptr;
  ASSERT_EQ(create(&context, 0, gpu().nativeDevice()), 0);
  {
    const Device own = Device::borrowContext();
    const Buffer values = Buffer::allocate(own, 8);
    copy(values, bufferOf(gpu(), {1, 2}));
    createDeviceKernel(Module::load(own, testKernelsFatbin()), "addOffset")
        ->launch({}, {values, 2});
    EXPECT_THAT(values.read<int>(), ElementsAre(8, 9));
    EXPECT_EQ(Device::borrowContext().nativeContext(), context);
  }
  EXPECT_EQ(destroy(context), 0);
}

TEST(Images, ThoseThatAreCutOffAreRefused) {
  const std::string_view fatbin = testKernelsFatbin();
  EXPECT_EQ(inspectImage(fatbin), ImageFormat::Fatbin);
  for (size_t bytes = 0; bytes < fatbin.size(); bytes += 1 + bytes / 8) {
    EXPECT_THROW(inspectImage(fatbin.substr(0, bytes)), InputError) << bytes;
  }
  const std::string_view cubin = fatbin.substr(fatbin.find("\177ELF"));
  EXPECT_EQ(inspectImage(cubin), ImageFormat::Cubin);
  EXPECT_ERROR(inspectImage(cubin.substr(0, 1000)), InputError, "cut off");
  EXPECT_ERROR(inspectImage("__global__ void f() {}"), InputError, "no PTX, cubin or fatbin");
}

TEST(KernelNames, ResolveAsTheSourceSpellsThem) {
  const std::vector<std::string> symbols = {"_ZN4math5scaleIiEEvPT_S1_",
                                            "_ZN4math5scaleIfEEvPT_S1_",
                                            "_Z3addPfi",
                                            "_Z3addPdi",
                                            "_Z6addAllv",
                                            "_ZN12_GLOBAL__N_16hiddenEv"};
  EXPECT_EQ(resolveKernelName("math::scale<float>", symbols), symbols[1]);
  EXPECT_EQ(resolveKernelName("scale< int >", symbols), symbols[0]);
  EXPECT_EQ(resolveKernelName("add(double *, int)", symbols), symbols[3]);
  EXPECT_EQ(resolveKernelName("addAll", symbols), symbols[4]);
  EXPECT_EQ(resolveKernelName("hidden", symbols), symbols[5]);
  EXPECT_ERROR(resolveKernelName("add", symbols), InputError,
               "add(float*, int); add(double*, int)");
  EXPECT_ERROR(resolveKernelName("math", symbols), InputError, "no kernel");
}

using Gpus = GpuFixture;

TEST_F(Gpus, AreFoundByIndexBusIdAndUuid) {
  const DeviceInfo info = listGpus().at(0);
  EXPECT_EQ(Device::gpu("0"), gpu());
  EXPECT_EQ(Device::gpu(info.pciBusId), gpu());
  EXPECT_EQ(Device::gpu("0000" + info.pciBusId), gpu());
  EXPECT_EQ(Device::gpu(info.uuid), gpu());
  EXPECT_EQ(Device::gpu(info.uuid.substr(0, 12)), gpu());
  EXPECT_ERROR(Device::gpu(99), DeviceError, "no GPU 99");
  EXPECT_ERROR(Device::gpu("fastest"), DeviceError, info.uuid);
}

TEST_F(Gpus, BorrowTheCallersContextAndStream) {
  EXPECT_ERROR(Device::borrowContext(), InputError, "no CUDA context");
  const Stream own(gpu());
  {
    const DeviceScope scope(gpu());
    const Device borrowed = Device::borrowContext();
    EXPECT_EQ(borrowed.nativeContext(), gpu().nativeContext());
    const Stream stream = Stream::borrow(borrowed, own.nativeHandle());
    const Buffer buffer = Buffer::allocate(stream, 4);
    stream.fill(buffer, 0);
    int value = 1;
    stream.download(&value, buffer);
    EXPECT_EQ(value, 0);
  }
  EXPECT_ERROR(Device::borrowContext(), InputError, "no CUDA context");
}

std::vector<std::shared_ptr<void>> outlivesTheDriver;

TEST_F(Gpus, AProgramMayExitWithHandlesAlive) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto program = [] {
    outlivesTheDriver.push_back(createDeviceKernel(testModule(), "spin"));
    outlivesTheDriver.push_back(std::make_shared<KernelControl>(Stream(gpu())));
    outlivesTheDriver.push_back(
        std::make_shared<Buffer>(Buffer::allocate(gpu(), 1, MemoryKind::Device)));
    std::exit(0);
  };
  EXPECT_EXIT(program(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace kiln::device
