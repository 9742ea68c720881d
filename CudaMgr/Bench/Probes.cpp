#include "CudaMgr/Bench/Probes.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <map>
#include <thread>

#include "CudaMgr/Cuda/GpuModels.h"
#include "CudaMgr/Sizes.h"
#include "CudaMgr/State.h"

namespace kiln {
std::string_view benchProbesFatbin();
std::string_view benchProbesPtx();
}  // namespace kiln

namespace kiln::bench {
namespace {

using device::HostWorker;
using Clock = std::chrono::steady_clock;

template <typename T>
T* pointerAt(uint64_t address) {
  return static_cast<T*>(device::toPointer(address));
}

uint32_t randomBelow(uint64_t i, uint64_t bound) {
  uint32_t x = static_cast<uint32_t>(i) * 0x9E3779B1;
  x = (x ^ x >> 15) * 0x85EBCA6B;
  return static_cast<uint32_t>((x ^ x >> 13) * bound >> 32);
}

/// Calls `body` for the numbers below `count`, which workers claim in runs.
template <typename Body>
void forShare(const HostWorker& worker, uint64_t count, Body body) {
  constexpr uint64_t kRun = 32768;
  for (uint64_t begin; (begin = std::atomic_ref(*worker.cursor).fetch_add(kRun)) < count;) {
    for (uint64_t i = begin, end = std::min(count, begin + kRun); i < end; ++i) body(i);
  }
}

void gate(const uint64_t* arguments, const HostWorker*) {
  const auto end = Clock::now() + std::chrono::nanoseconds(arguments[2]);
  while (std::atomic_ref(*pointerAt<uint64_t>(arguments[0])) < arguments[1] && Clock::now() < end) {
    std::this_thread::yield();
  }
}

void readAll(const uint64_t* arguments, const HostWorker* worker) {
  constexpr uint64_t kStreams = 4;  // One alone leaves the prefetchers idle.
  const auto* data = pointerAt<const uint64_t>(arguments[0]);
  const uint64_t part = arguments[1] / sizeof(uint64_t) / kStreams;
  uint64_t sum = 0;
  forShare(*worker, part, [&](uint64_t i) {
    for (uint64_t k = 0; k < kStreams; ++k) sum += data[k * part + i];
  });
  if (sum == 1) std::atomic_ref(*pointerAt<uint32_t>(arguments[2])) = 1;
}

void gather(const uint64_t* arguments, const HostWorker* worker) {
  const auto* table = pointerAt<const uint32_t>(arguments[0]);
  uint32_t sum = 0;
  forShare(*worker, arguments[2], [&](uint64_t i) { sum += table[randomBelow(i, arguments[1])]; });
  if (sum == 1) std::atomic_ref(*pointerAt<uint32_t>(arguments[3])) = 1;
}

void atomics(const uint64_t* arguments, const HostWorker* worker) {
  auto* table = pointerAt<uint32_t>(arguments[0]);
  forShare(*worker, arguments[2], [&](uint64_t i) {
    std::atomic_ref(table[randomBelow(i, arguments[1])]).fetch_add(1, std::memory_order_relaxed);
  });
}

void nothing(const uint64_t*, const HostWorker*) {}

void spin(const uint64_t* arguments, const HostWorker*) {
  const uint64_t flag = pointerAt<device::KernelControl::Header>(arguments[0])->hostStopFlag;
  std::atomic_ref(*pointerAt<uint32_t>(arguments[1])) = 1;
  const auto end = Clock::now() + std::chrono::seconds(5);
  while (std::atomic_ref(*pointerAt<uint32_t>(flag)) == 0 && Clock::now() < end) {
  }
}

}  // namespace

Probes::Probes(device::Device device) : device_(std::move(device)) {
  device::requireSupported(device_);
  if (device::isGpu(device_))
    module_ = device::Module::load(device_, imageForDriver(benchProbesFatbin, benchProbesPtx));
}

std::unique_ptr<device::DeviceKernel> Probes::kernel(const std::string& name) const {
  struct Probe {
    device::HostFunction onHost;
    size_t parameters;
  };
  static const std::map<std::string, Probe> probes{
      {"gate", {gate, 3}},           {"readAll", {readAll, 3}}, {"gather", {gather, 4}},
      {"atomics", {atomics, 4}},     {"nothing", {nothing, 1}}, {"spin", {spin, 2}},
      {"multiplyAdd", {nullptr, 3}}, {"compare", {nullptr, 6}}};
  const Probe& probe = probes.at(name);
  if (module_) return createDeviceKernel(*module_, name, {.parameterCount = probe.parameters});
  return createDeviceKernel(device_, probe.onHost, name);
}

device::Buffer filledBuffer(const device::Device& device, size_t bytes) {
  device::Buffer buffer = device::Buffer::allocate(device, bytes);
  device.defaultStream().fill(buffer, 0x5A);
  device.defaultStream().synchronize();
  return buffer;
}

size_t largeBufferBytes(const device::Device& device) {
  const size_t wanted = (device::isGpu(device) ? 2048 : 512) * device::kMiB;
  return std::min(wanted, std::bit_floor(device.info().memoryBytes / 16));
}

}  // namespace kiln::bench
