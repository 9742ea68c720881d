// What one healthy GPU cannot show: several devices, old drivers, and calls that fail.

#include <dlfcn.h>

#include <cstdlib>

#include "QueryEngine/Device/CudaQueue.h"
#include "Tests/Device/Fixtures.h"
#include "Tests/StandInDriver/StandIn.h"
#include "kiln/bench/Harness.h"
#include "kiln/device/Sharing.h"
#include "kiln/device/VirtualMemory.h"

namespace kiln::device {
namespace {

using standin::machine;
using standin::record;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr size_t kMiB = 1 << 20;

// The GPUs of the stand-in's machine, after the two peers.
constexpr int kLonely = 2;
constexpr int kHeld = 3;
constexpr int kIntegrated = 4;

CUcontext currentContext() {
  CUcontext context = nullptr;
  cuCtxGetCurrent(&context);
  return context;
}

class StandIn : public testing::Test {
 protected:
  void SetUp() override {
    Dl_info library{};
    ASSERT_NE(dladdr(reinterpret_cast<void*>(&standin::canAddress), &library), 0);
    setenv("KILN_CUDA_DRIVER", library.dli_fname, 1);
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }
  void TearDown() override { expectNothingLeft(); }

  static void expectNothingLeft() {
    closeUnusedGpus();
    machine() = {};
    EXPECT_EQ(currentContext(), nullptr);
    EXPECT_THAT(record().liveHandles, IsEmpty());
    EXPECT_THAT(record().misuses, IsEmpty());
    record() = {};
  }

  /// Fails each call of `scenario` in turn: alone, as a lack of memory, and with all that follow.
  /// It must end well or in a typed error, and leave nothing behind.
  static void sweep(void (*scenario)()) {
    ASSERT_EQ(whyNoGpu(), std::nullopt);
    record() = {};
    scenario();
    closeUnusedGpus();
    const uint64_t calls = record().calls;
    expectNothingLeft();
    uint64_t errors = 0;
    for (uint64_t failing = 1; failing <= calls; ++failing) {
      for (const standin::Machine& faulty :
           {standin::Machine{.failFrom = failing, .failTo = failing},
            {.failFrom = failing, .failTo = failing, .failure = CUDA_ERROR_OUT_OF_MEMORY},
            {.failFrom = failing, .failTo = UINT64_MAX}}) {
        machine() = faulty;
        try {
          scenario();
        } catch (const Error&) {
          ++errors;
        }
        expectNothingLeft();
        ASSERT_FALSE(HasFailure()) << "when call " << failing << " fails";
      }
    }
    EXPECT_GT(errors, calls);
  }

  /// A process starts its driver once, so another driver needs another process.
  static void exitWithVerdict(const standin::Machine& other, void (*checks)()) {
    machine() = other;
    checks();
    std::exit(HasFailure() ? 1 : 0);
  }
};

TEST_F(StandIn, ListsAndSelectsAmongSeveralGpus) {
  const std::vector<DeviceInfo> gpus = listGpus();
  ASSERT_EQ(gpus.size(), 5U);
  EXPECT_EQ(gpus[kHeld].computeMode, ComputeMode::ExclusiveProcess);
  EXPECT_THAT(record().liveHandles, IsEmpty());
  EXPECT_EQ(Device::gpu("3b:00.0").info().index, 1);
  EXPECT_EQ(Device::gpu("0000:3C:00").info().index, 2);
  EXPECT_EQ(Device::gpu("A2A2").info().uuid, "GPU-a2a2a2a2-a2a2-a2a2-a2a2-a2a2a2a2a2a2");
  EXPECT_ERROR(Device::gpu("GPU-a"), DeviceError, "More than one");
  for (const char* malformed : {"", "3b:", "3b:00:", ":", "-1", "3b;00:0"}) {
    EXPECT_THROW(Device::gpu(malformed), DeviceError) << malformed;
  }
}

TEST_F(StandIn, AHeldGpuIsExplainedAndTheOthersWork) {
  EXPECT_ERROR(Device::gpu(kHeld), DeviceError, "CUDA_VISIBLE_DEVICES");
  EXPECT_THAT(bufferOf(Device::gpu(1), {5}).read<int>(), ElementsAre(5));
  machine().gpus[0].peers.insert(kHeld);
  machine().gpus[0].peers.erase(1);
  EXPECT_THAT(stripePeers(Device::gpu(0)), ElementsAre(Device::gpu(0)));
}

TEST_F(StandIn, AGpuThatIsTooOldOrHeldGivesTheCpuOnlyToAuto) {
  machine().gpus[0].computeCapability = 70;
  EXPECT_EQ(Device::forTarget("auto"), Device::cpu());
  EXPECT_ERROR(Device::forTarget("gpu"), DeviceError, "too old: it is sm_70");
  EXPECT_ERROR(bench::Harness(Device::gpu(0)), DeviceError, "too old");
  closeUnusedGpus();
  machine().gpus[0] = machine().gpus[kHeld];
  EXPECT_EQ(Device::forTarget("auto"), Device::cpu());
  EXPECT_ERROR(Device::forTarget("gpu:0"), DeviceError, "another process");
  EXPECT_EQ(Device::forTarget("gpu:1").info().index, 1);
  for (const char* unknown : {"", "tpu", "gpu:", "gpu:x", "gpu:-1"}) {
    EXPECT_ERROR(Device::forTarget(unknown), InputError, "Unknown target") << unknown;
  }
}

TEST_F(StandIn, AMigInstanceIsChosenByItsUuid) {
  machine().gpus[2].name = "NVIDIA A100-SXM4-40GB MIG 1g.5gb";
  const std::string uuid = "MIG-a2a2a2a2-a2a2-a2a2-a2a2-a2a2a2a2a2a2";
  EXPECT_EQ(listGpus()[2].uuid, uuid);
  EXPECT_EQ(Device::gpu(uuid).info().index, 2);
  EXPECT_EQ(Device::forTarget("gpu:MIG-a2").info().index, 2);
  EXPECT_ERROR(Device::gpu("MIG-b"), DeviceError, uuid);
}

TEST_F(StandIn, AnImitatedGpuHasThatCardsLimits) {
  setenv("KILN_IMITATE_GPU", "sm_75,display", 1);
  {
    const Device gpu = Device::gpu(0);
    EXPECT_EQ(gpu.info().computeCapability, 75);
    EXPECT_TRUE(gpu.info().limitsKernelTime);
    const auto kernel = createDeviceKernel(Module::load(gpu, testKernelsPtx()), "spin");
    EXPECT_EQ(kernel->occupancy(128).residentBlocks, 132U * 8);
    EXPECT_EQ(kernel->occupancy(128, 36'864).residentBlocks, 132U);
    EXPECT_ERROR(kernel->occupancy(128, 65'537), InputError, "at most 65536");
  }
  for (const char* wrong : {"sm_100", "t4", "sm_"}) {
    setenv("KILN_IMITATE_GPU", wrong, 1);
    EXPECT_ERROR(Device::gpu(1), DeviceError, "KILN_IMITATE_GPU takes") << wrong;
  }
  unsetenv("KILN_IMITATE_GPU");
}

TEST_F(StandIn, PtxThatExportsAFunctionIsCompiledAsAWhole) {
  const Module module =
      Module::load(Device::gpu(0), ".version 7.8\n.weak .func g() { }\n.entry f() { }");
  EXPECT_THAT(module.kernelNames(), ElementsAre("f"));
}

TEST_F(StandIn, EveryFailureInAPrivateContextLeavesNothing) {
  sweep([] {
    const Device own = Device::gpu(0).withPrivateContext();
    EXPECT_THAT(bufferOf(own, {3}).read<int>(), ElementsAre(3));
    own.synchronize();
  });
}

TEST_F(StandIn, TheCallersContextStaysCurrent) {
  const Device callers = Device::gpu(1);
  const DeviceScope scope(callers);
  bufferOf(Device::gpu(0), {1});
  EXPECT_THROW(Module::load(Device::gpu(0), ".version 7.0\nnonsense"), InputError);
  closeUnusedGpus();
  EXPECT_EQ(currentContext(), callers.nativeContext());
  EXPECT_EQ(Device::borrowContext().info().index, 1);
  EXPECT_ERROR(Stream::borrow(callers, Stream(Device::gpu(0)).nativeHandle()), InputError,
               "another context");
}

TEST_F(StandIn, AnIntegratedGpuDefaultsToHostMemoryAndNamesWhatItLacks) {
  const Device gpu = Device::gpu(kIntegrated);
  EXPECT_EQ(Buffer::allocate(gpu, 8).kind(), MemoryKind::Pinned);
  const Buffer plain = Buffer::allocate(Stream(gpu), 8);
  EXPECT_EQ(plain.kind(), MemoryKind::Device);
  EXPECT_ERROR(Buffer::allocate(gpu, 8, MemoryKind::Pooled), UnsupportedError, "memory pools");
  EXPECT_ERROR(Buffer::allocate(gpu, 8, MemoryKind::Managed), UnsupportedError, "managed memory");
  EXPECT_ERROR(GrowableBuffer(gpu, 8), UnsupportedError, "virtual memory");
  EXPECT_ERROR(IpcHandle::of(plain), UnsupportedError, "IPC");
  EXPECT_ERROR(DmaBuf::of(plain), UnsupportedError, "DMA-BUF");
}

TEST_F(StandIn, PeersCopyDirectlyAndOthersThroughTheHost) {
  EXPECT_THAT(peerMatrix()[0], ElementsAre(true, true, false, false, false));
  EXPECT_THAT(peerMatrix()[kHeld], ElementsAre(true, false, false, true, false));
  for (const MemoryKind kind : {MemoryKind::Pooled, MemoryKind::Device}) {
    const Buffer source = bufferOf(Device::gpu(0), {1, 2}, kind);
    for (const int other : {1, kLonely}) {
      const Buffer sink = Buffer::allocate(Device::gpu(other), 8, kind);
      copy(sink, source);
      EXPECT_THAT(sink.read<int>(), ElementsAre(1, 2));
    }
  }
  EXPECT_EQ(record().directPeerCopies, 2);
  EXPECT_EQ(record().stagedPeerCopies, 2);
}

TEST_F(StandIn, PeerAccessThatIsAlreadyOnIsNoError) {
  const Device first = Device::gpu(0);
  const Device second = Device::gpu(1);
  const DeviceScope scope(first);
  ASSERT_EQ(cuCtxEnablePeerAccess(static_cast<CUcontext>(second.nativeContext()), 0), CUDA_SUCCESS);
  EXPECT_TRUE(first.enablePeerAccess(second));
  EXPECT_TRUE(first.enablePeerAccess(second));
  EXPECT_FALSE(first.enablePeerAccess(Device::gpu(kLonely)));
}

TEST_F(StandIn, AKernelGetsAPeersMemoryButNoStrangers) {
  const auto kernel = createDeviceKernel(Module::load(Device::gpu(1), testKernelsPtx()), "spin");
  const Buffer peers = Buffer::allocate(Device::gpu(0), 4);
  kernel->launch({}, {peers});
  EXPECT_TRUE(standin::canAddress(1, peers.deviceAddress()));
  EXPECT_EQ(record().lastGridX, 264U);
  EXPECT_EQ(record().lastBlockX, 1024U);
  kernel->launch({.block = {16, 16}}, {peers});
  EXPECT_EQ(record().lastGridX, 132U * 8);
  EXPECT_ERROR(kernel->launch({}, {Buffer::allocate(Device::gpu(kLonely), 4)}), InputError,
               "not peers");
}

TEST_F(StandIn, StripesAlternateAtTheCommonGranularity) {
  const std::vector<Device> owners = stripePeers(Device::gpu(0));
  ASSERT_THAT(owners, ElementsAre(Device::gpu(0), Device::gpu(1)));
  EXPECT_EQ(stripeGranularity(owners), 4 * kMiB);
  const Buffer striped =
      allocateStriped(owners, 9 * kMiB, {.stripeBytes = 1, .mappedFor = {owners[1]}});
  EXPECT_EQ(striped.device(), owners[1]);
  EXPECT_EQ(owners[0].memoryUse().deviceBytes, 8 * kMiB);
  EXPECT_EQ(owners[1].memoryUse().deviceBytes, 4 * kMiB);
  EXPECT_TRUE(standin::canAddress(1, striped.deviceAddress() + striped.size() - 1));
  EXPECT_FALSE(standin::canAddress(0, striped.deviceAddress()));
  EXPECT_ERROR(allocateStriped(owners, 1, {.mappedFor = {Device::gpu(kLonely)}}), UnsupportedError,
               "cannot address");
}

TEST_F(StandIn, AFailedGrowthChangesNothing) {
  GrowableBuffer growing(Device::gpu(0), 1024 * kMiB);
  growing.grow(4);
  growing.buffer().write(std::vector{7});
  EXPECT_ERROR(growing.grow(512 * kMiB), OutOfMemoryError, "510.0 MiB");
  EXPECT_THAT(growing.buffer().read<int>(), ElementsAre(7));
}

TEST_F(StandIn, FreesWaitForAnIdleMomentOrForAShortage) {
  const Device gpu = Device::gpu(0);
  const auto kernel = createDeviceKernel(Module::load(gpu, testKernelsPtx()), "spin");
  const auto dropDuringAKernel = [&] {
    const Module module = Module::load(gpu, testKernelsPtx());
    kernel->launch({}, {Buffer::allocate(gpu, 200 * kMiB, MemoryKind::Device)});
  };
  machine().holdKernels = true;
  dropDuringAKernel();
  EXPECT_EQ(record().liveHandles["module"], 2);
  kernel->stream().synchronize();
  EXPECT_EQ(record().liveHandles["module"], 1);
  dropDuringAKernel();
  EXPECT_NO_THROW(Buffer::allocate(gpu, 200 * kMiB));
  EXPECT_EQ(record().implicitWaits, 0);
}

TEST_F(StandIn, InterruptsMakeNoDriverCall) {
  const Device gpu = Device::gpu(0);
  const auto kernel = createDeviceKernel(Module::load(gpu, testKernelsPtx()), "spin");
  kernel->initializeRuntimeInterrupter();
  const KernelControl control{Stream(gpu)};
  StopToken stop;
  const auto engine = openDevice(TargetKind::Cuda, 0, std::make_shared<ThreadPool>(1));
  const uint64_t before = record().calls;
  const auto queue = engine->makeQueue(stop);
  stop.request();
  control.interrupt();
  kernel->interrupt();
  kernel->abort();
  EXPECT_EQ(record().calls, before);
}

TEST_F(StandIn, AQueueReusesSmallBlocksWithinABound) {
  const StopToken stop;
  const auto engine = openDevice(TargetKind::Cuda, 0, std::make_shared<ThreadPool>(1));
  const auto queue = engine->makeQueue(stop);
  queue->allocate(1000);
  const uint64_t before = record().calls;
  const DeviceMemory reused = queue->allocate(1001);
  EXPECT_EQ(record().calls, before);
  EXPECT_NE(queue->allocate(1001).address(), reused.address());
  for (size_t bytes = 1000; bytes < 8 * kMiB; bytes += bytes / 8) queue->allocate(bytes);
  EXPECT_LT(deviceOf(*engine).memoryUse().deviceBytes, engine->memoryUse().limit / 100);
}

TEST_F(StandIn, AnOlderDriverDoesWithoutItsNewerCalls) {
  const auto checks = [] {
    const Module module = Module::load(Device::gpu(), testKernelsPtx());
    const Buffer plain = Buffer::allocate(Device::gpu(), 4, MemoryKind::Device);
    createDeviceKernel(module, "spin")->launch({}, {plain});
    EXPECT_ERROR(createDeviceKernel(module, "absent"), InputError, "no kernel");
    EXPECT_ERROR(module.kernelNames(), UnsupportedError, "too old");
    // Its own kernels come as PTX.
    EXPECT_NO_THROW(bench::Harness{Device::gpu()});
    EXPECT_NO_THROW(openDevice(TargetKind::Cuda, 0, std::make_shared<ThreadPool>(1)));
  };
  EXPECT_EXIT(exitWithVerdict({.driverVersion = 11080}, checks), testing::ExitedWithCode(0), "");
}

TEST_F(StandIn, ThePcieMappingIsAskedOnlyOfADriverThatHasIt) {
  const auto pcie = [] {
    const Buffer plain = Buffer::allocate(Device::gpu(), 4, MemoryKind::Device);
    std::exit(DmaBuf::of(plain, DmaBufMapping::PreferPcie).pcieMapping +
              2 * record().misuses.size());
  };
  EXPECT_EXIT(exitWithVerdict({.driverVersion = 12070}, pcie), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(exitWithVerdict({.driverVersion = 12080}, pcie), testing::ExitedWithCode(1), "");
}

TEST_F(StandIn, AnUnusableDriverSaysWhy) {
  const auto explain = [] {
    EXPECT_THAT(listGpus(), IsEmpty());
    EXPECT_THROW(Device::gpu(), DeviceError);
    EXPECT_EQ(describePointer(&machine()).kind, MemoryKind::Host);
    std::fputs(whyNoGpu().value().c_str(), stderr);
  };
  const auto passed = testing::ExitedWithCode(0);
  EXPECT_EXIT(exitWithVerdict({.driverVersion = 11070}, explain), passed,
              "too old.*CUDA 11.7.*driver 520");
  EXPECT_EXIT(exitWithVerdict({.gpus = {}}, explain), passed, "finds no GPU");
  EXPECT_EXIT(exitWithVerdict({.failFrom = 2, .failTo = UINT64_MAX}, explain), passed, "cuInit");
  EXPECT_EXIT((setenv("KILN_CUDA_DRIVER", "/no/libcuda.so", 1), exitWithVerdict({}, explain)),
              passed, "No NVIDIA driver was found");
}

TEST_F(StandIn, EveryFailureInMemoryLeavesNothing) {
  sweep([] {
    const Device gpu = Device::gpu(0);
    const Buffer source = bufferOf(gpu, {1, 2}, MemoryKind::Device);
    for (const MemoryKind kind :
         {MemoryKind::Pooled, MemoryKind::Managed, MemoryKind::Pinned, MemoryKind::Registered}) {
      const Buffer sink = Buffer::allocate(gpu, 8, kind);
      copy(sink, source);
      EXPECT_THAT(sink.read<int>(), ElementsAre(1, 2));
    }
    Buffer::view(gpu, reinterpret_cast<void*>(source.deviceAddress()), 8);
    IpcHandle::of(source);
    DmaBuf::of(source, DmaBufMapping::PreferPcie);
  });
}

TEST_F(StandIn, EveryFailureAcrossDevicesLeavesNothing) {
  sweep([] {
    const std::vector<Device> owners{Device::gpu(0), Device::gpu(1)};
    const Buffer striped = allocateStriped(owners, 5 * kMiB);
    GrowableBuffer growing(owners[1], 8 * kMiB);
    growing.grow(8);
    const Stream stream(owners[1]);
    stream.wait(Stream(owners[0]));
    stream.copy(growing.buffer(), striped.slice(0, 8));
    stream.enqueue([] {});
    const Device borrowed = Device::borrowContext(owners[1].nativeContext());
    Stream::borrow(borrowed, stream.nativeHandle()).upload(growing.buffer(), "1234567");
  });
}

TEST_F(StandIn, EveryFailureInKernelsLeavesNothing) {
  sweep([] {
    const Module module = Module::load(Device::gpu(0), R"(.version 7.0
      .global .u32 dw_abort; .global .u64 kiln_host_stop_flags; .entry _Z1fPi(.param .u64 p) { })");
    const auto kernel = createDeviceKernel(module, "f");
    kernel->abort();
    kernel->initializeDynamicWatchdog(false, 1);
    DeviceClock clock = kernel->makeClock();
    clock.start();
    kernel->launch({.sharedBytes = 100'000}, {KernelControl(kernel->stream())});
    clock.stop();
    EXPECT_EQ(kernel->stopReason(), StopReason::None);
  });
}

bench::Measurement timeAFill() {
  bench::Harness harness(Device::gpu(0),
                         {.cold = false, .warmUpSeconds = 0, .minSamples = 1, .maxSamples = 1});
  const Buffer buffer = Buffer::allocate(harness.device(), 8);
  const auto fill = [&](const Stream& stream) { stream.fill(buffer, 1); };
  return harness.measure({.run = fill, .reset = fill});
}

TEST_F(StandIn, TheHarnessWarnsOfThrottlingButNotOfIdling) {
  machine().throttleReasons = 0x1;
  EXPECT_EQ(timeAFill().warning, "");
  machine().throttleReasons = 0x24;
  EXPECT_EQ(timeAFill().warning, "The GPU was throttled by its power limit and its temperature");
}

TEST_F(StandIn, EveryFailureInTheHarnessLeavesNothing) {
  sweep([] { timeAFill(); });
}

TEST_F(StandIn, EveryFailureInAQueryLeavesNothing) {
  sweep([] {
    const StopToken stop;
    const auto engine = openDevice(TargetKind::Cuda, 0, std::make_shared<ThreadPool>(1));
    const DeviceMemory host = allocateHost(300'000);
    const DeviceMemory column = engine->makeResident(host, stop);
    const auto kernel = engine->loadPtx(".version 7.0 .entry f(.param .b8 p[8]) { }", "f", 256);
    const auto queue = engine->makeQueue(stop);
    const DeviceMemory scratch = queue->allocate(8);
    queue->fill(scratch.address(), 0, 8);
    queue->launch(*kernel, 1, std::array{column.address()});
    queue->download(host.owner.get(), column.address(), column.bytes);
    EXPECT_EQ(queue->readControl().status, ControlBlock::kRunning);
  });
}

}  // namespace
}  // namespace kiln::device
