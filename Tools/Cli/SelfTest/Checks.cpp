#include "Tools/Cli/SelfTest/Checks.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <boost/algorithm/hex.hpp>
#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include "kiln/device/DeviceKernel.h"
#include "kiln/device/Sharing.h"
#include "kiln/device/VirtualMemory.h"
#include "kiln/kernels/Pack.h"
#include "kiln/kernels/Touch.h"
#include "kiln/kernels/Validate.h"

namespace kiln {
std::string_view selfTestKernelsPtx();
std::string_view selfTestKernelsFatbin();
}  // namespace kiln

namespace kiln::tools {
namespace {

using namespace device;

constexpr unsigned kCount = 1'000'003;
constexpr size_t kBytes = kCount * sizeof(int);

void expect(bool condition, const char* otherwise) {
  if (!condition) throw ExecutionError(otherwise);
}

bool isCpu(const Device& device) { return device.info().kind == DeviceKind::Cpu; }

std::vector<int> ramp(int first, int step) {
  std::vector<int> values(kCount);
  for (int next = first; int& value : values) value = std::exchange(next, next + step);
  return values;
}

void expectRamp(const Buffer& buffer, int first, int step) {
  expect(buffer.read<int>() == ramp(first, step), "The result is wrong");
}

Buffer rampOn(const Device& device, MemoryKind kind) {
  Buffer buffer = Buffer::allocate(device, kBytes, kind);
  buffer.write(ramp(0, 1));
  return buffer;
}

template <MemoryKind kKind>
void checkMemory(const Device& device) {
  if (isCpu(device) && kKind != MemoryKind::Host) {
    throw UnsupportedError("The CPU has only plain host memory");
  }
  const Buffer buffer = Buffer::allocate(device, kBytes, kKind);
  copy(buffer, rampOn(device, defaultMemoryKind(device)));
  expectRamp(buffer, 0, 1);
}

void checkOrder(const Device& device) {
  const Stream first(device);
  const Stream second(device);
  const Buffer source = rampOn(device, defaultMemoryKind(device));
  const Buffer sink = rampOn(device, defaultMemoryKind(device));
  first.enqueue([] { std::this_thread::sleep_for(std::chrono::milliseconds(5)); });
  first.fill(source, 0);
  second.wait(first);
  second.copy(sink, source);
  second.record().synchronize();
  expectRamp(sink, 0, 0);
}

void checkOtherGpus(const Device& device) {
  if (isCpu(device)) throw UnsupportedError("The CPU has no peers");
  bool tried = false;
  for (const DeviceInfo& other : listGpus()) {
    if (other.index == device.info().index) continue;
    std::optional<Device> peer;
    try {
      peer = Device::gpu(other.index);
    } catch (const DeviceError&) {
      continue;  // Its own report says why.
    }
    const Buffer sink = Buffer::allocate(*peer, kBytes, MemoryKind::Device);
    copy(sink, rampOn(device, MemoryKind::Device));
    expectRamp(sink, 0, 1);
    tried = true;
  }
  if (!tried) throw UnsupportedError("There is no other GPU");
}

void addOnHost(const uint64_t* arguments, const HostWorker* worker) {
  const auto vector = [arguments](int i) { return reinterpret_cast<int*>(arguments[i]); };
  for (uint64_t i = worker->index; i < arguments[3]; i += worker->count) {
    vector(0)[i] = vector(1)[i] + vector(2)[i];
  }
}

void spinOnHost(const uint64_t* arguments, const HostWorker* worker) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  while (!worker->shouldStop()) {
    if (std::chrono::steady_clock::now() > end) return;
  }
  std::atomic_ref(*reinterpret_cast<int*>(arguments[0])) = 1;
}

std::unique_ptr<DeviceKernel> kernelOn(const Device& device, const char* name, HostFunction host) {
  if (isCpu(device)) return createDeviceKernel(device, host, name);
  constexpr int kFirstDriverForFatbin = 13000;
  const bool isOld = driverVersion() < kFirstDriverForFatbin;
  return createDeviceKernel(
      Module::load(device, isOld ? selfTestKernelsPtx() : selfTestKernelsFatbin()), name);
}

/// `memory` has room for three vectors. Returns the kernel's time.
double addVectors(const DeviceKernel& kernel, const Buffer& memory, int bias = 0) {
  const auto vector = [&memory](size_t i) { return memory.slice(i * kBytes, kBytes); };
  vector(0).write(ramp(0, 0));
  vector(1).write(ramp(1, 2));
  vector(2).write(ramp(3, 5));
  DeviceClock clock = kernel.makeClock();
  clock.start();
  kernel.launch({}, {vector(0), vector(1), vector(2), kCount});
  const double milliseconds = clock.stop();
  expectRamp(vector(0), 4 + bias, 7);
  return milliseconds;
}

void checkLaunch(const Device& device) {
  const auto kernel = kernelOn(device, "addVectors", addOnHost);
  expect(addVectors(*kernel, Buffer::allocate(device, 3 * kBytes)) > 0, "The clock stood still");
}

void checkImage(const Device& device, std::string_view image) {
  const Module module = Module::load(device, image);
  module.set("bias", 10);
  addVectors(*createDeviceKernel(module, "addVectors"), Buffer::allocate(device, 3 * kBytes), 10);
}

void checkPtx(const Device& device) { checkImage(device, selfTestKernelsPtx()); }

void checkCubin(const Device& device) {
  checkImage(device, Module::assemble(device, selfTestKernelsPtx()));
}

template <StopReason kReason>
void checkStop(const Device& device) {
  const auto kernel = kernelOn(device, "spin", spinOnHost);
  const Buffer wasStopped = Buffer::allocate(device, sizeof(int));
  wasStopped.write(std::vector{0});
  const bool byWatchdog = kReason == StopReason::Watchdog;
  kernel->initializeDynamicWatchdog(false, byWatchdog ? device.info().clockKHz : 0);
  kernel->initializeRuntimeInterrupter();
  kernel->launch({}, {wasStopped});
  if (!byWatchdog) {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    kernel->interrupt();
  }
  expect(wasStopped.read<int>().front() == 1, "The kernel was not stopped");
  expect(kernel->stopReason() == kReason, "The kernel stopped for another reason");
}

void checkStripes(const Device& device) {
  const Buffer striped = allocateStriped(stripePeers(device), 3 * kBytes, {.stripeBytes = 1});
  addVectors(*kernelOn(device, "addVectors", addOnHost), striped);
}

void checkGrowth(const Device& device) {
  GrowableBuffer growing(device, 100 * kBytes);
  growing.grow(kBytes);
  const Buffer early = growing.buffer();
  early.write(ramp(0, 1));
  growing.grow(3 * kBytes);
  const Buffer late = growing.buffer().slice(2 * kBytes);
  copy(late, growing.buffer().slice(0, kBytes));
  expect(early.deviceAddress() == growing.buffer().deviceAddress(), "The buffer moved");
  expectRamp(late, 0, 1);
}

void checkIpc(const Device& device) {
  if (device.info().computeMode != ComputeMode::Default) {
    throw UnsupportedError("A GPU in exclusive mode admits no second process");
  }
  const Buffer buffer = rampOn(device, MemoryKind::Device);
  std::array<std::string, 4> words{"kiln", "selftest", "--open-ipc",
                                   boost::algorithm::hex(IpcHandle::of(buffer).serialize())};
  char* arguments[] = {words[0].data(), words[1].data(), words[2].data(), words[3].data(), nullptr};
  pid_t child = 0;
  expect(posix_spawn(&child, "/proc/self/exe", nullptr, nullptr, arguments, environ) == 0,
         "A second process could not be started");
  int status = 0;
  expect(waitpid(child, &status, 0) == child && status == 0, "The second process failed");
  expectRamp(buffer, 1, 1);
}

void checkDmaBuf(const Device& device) {
  const Buffer buffer = Buffer::allocate(device, kBytes, MemoryKind::Device);
  const DmaBuf exported = DmaBuf::of(buffer.slice(100, 10'000), DmaBufMapping::PreferPcie);
  expect(fcntl(exported.descriptor, F_GETFD) != -1, "The descriptor is not open");
}

void checkPack(const Device& device) {
  const Buffer scattered = Buffer::allocate(device, 2 * kBytes);
  const Buffer packed = Buffer::allocate(device, kBytes);
  const Packer packer(device, MemoryLayout::strided(kCount, 8, MemoryLayout::contiguous(4)));
  packer.unpack(device.defaultStream(), scattered, rampOn(device, MemoryKind::Host));
  packer.pack(device.defaultStream(), packed, scattered);
  expect(scattered.read<int>()[2000] == 1000, "The result is wrong");
  expectRamp(packed, 0, 1);
}

void checkValidate(const Device& device) {
  const Stream stream = device.defaultStream();
  const Buffer data = Buffer::allocate(device, kBytes / 16 * 16);
  Validator validator(device, {.kind = DataPattern::Kind::Constant, .value = 0});
  validator.fill(stream, data);
  stream.fill(data.slice(1000, 3), 1);
  const ValidationReport report = validator.check(stream, data);
  expect(report.errors == 3 && report.firstMismatch->offset == 1000, "The result is wrong");
}

void checkTouch(const Device& device) {
  const Buffer buffer = rampOn(device, defaultMemoryKind(device));
  PageToucher(buffer).touch(device.defaultStream());
  expectRamp(buffer, 0, 1);
}

constexpr std::array kChecks{
    Check{"device memory", checkMemory<MemoryKind::Device>},
    Check{"pooled memory", checkMemory<MemoryKind::Pooled>},
    Check{"managed memory", checkMemory<MemoryKind::Managed>},
    Check{"pinned memory", checkMemory<MemoryKind::Pinned>},
    Check{"registered memory", checkMemory<MemoryKind::Registered>},
    Check{"host memory", checkMemory<MemoryKind::Host>},
    Check{"streams and events", checkOrder},
    Check{"copies to other GPUs", checkOtherGpus},
    Check{"launch and clock", checkLaunch},
    Check{"PTX and globals", checkPtx},
    Check{"cubin and globals", checkCubin},
    Check{"watchdog", checkStop<StopReason::Watchdog>},
    Check{"interrupt", checkStop<StopReason::Interrupted>},
    Check{"fatbin over stripes", checkStripes},
    Check{"growing in place", checkGrowth},
    Check{"IPC", checkIpc},
    Check{"DMA-BUF", checkDmaBuf},
    Check{"pack and unpack", checkPack},
    Check{"validate", checkValidate},
    Check{"touch", checkTouch},
};

}  // namespace

std::span<const Check> selfTestChecks() { return kChecks; }

void incrementOverIpc(const std::string& hexHandle) {
  std::string bytes;
  try {
    bytes = boost::algorithm::unhex(hexHandle);
  } catch (const boost::algorithm::hex_decode_error&) {
    throw InputError("The IPC handle is not in hexadecimal");
  }
  const Buffer buffer = IpcHandle::parse(bytes).open();
  std::vector<int> values = buffer.read<int>();
  for (int& value : values) ++value;
  buffer.write(values);
}

}  // namespace kiln::tools
