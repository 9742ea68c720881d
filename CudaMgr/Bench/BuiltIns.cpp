#include "CudaMgr/Bench/BuiltIns.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <thread>

#include "CudaMgr/Bench/Probes.h"
#include "CudaMgr/Bench/Sweep.h"
#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Stopwatch.h"

namespace kiln::bench {
namespace {

using device::Buffer;
using device::MemoryKind;
using device::Stream;

device::LaunchOptions blockAt(const SweepPoint& point) {
  return {.block = {static_cast<unsigned>(countAt(point, "block", 1, 1024))}};
}

void measureRead(State& state) {
  const auto kernel = Probes(state.device()).kernel("readAll");
  const uint64_t bytes = countAt(state.point(), "size", 32) / 32 * 32;
  Work work = Work::launching(
      *kernel, blockAt(state.point()),
      {filledBuffer(state.device(), bytes), bytes, Buffer::allocate(state.device(), 4)});
  work.name = "read";
  work.bytes = bytes;
  state.measure(work);
}

void measureCopy(State& state) {
  const Buffer from = filledBuffer(state.device(), countAt(state.point(), "size", 1));
  const Buffer to = Buffer::allocate(state.device(), from.size());
  state.measure(
      {.run = [&](const Stream& stream) { stream.copy(to, from); }, .bytes = 2 * from.size()});
}

/// Accesses of four bytes, at random places of a table.
void measureAccesses(const std::string& name, State& state) {
  constexpr int64_t kMost = std::numeric_limits<uint32_t>::max();
  const auto kernel = Probes(state.device()).kernel(name);
  const uint64_t entries = countAt(state.point(), "size", 4, 4 * kMost) / 4;
  const uint64_t count = countAt(state.point(), "count", 4, kMost) / 4 * 4;
  Work work = Work::launching(*kernel, blockAt(state.point()),
                              {filledBuffer(state.device(), 4 * entries), entries, count,
                               Buffer::allocate(state.device(), 4)});
  work.items = count;
  state.measure(work);
}

void measureTransfer(State& state) {
  enum Path : uint8_t { kPinned, kDriver, kPageable };
  const device::Device& gpu = state.device();
  device::gpuOf(gpu, "bus to transfer over");
  const size_t path = choiceAt(state.point(), "via", {"pinned", "driver", "pageable"});
  const bool toHost = choiceAt(state.point(), "to", {"device", "host"}) == 1;
  const Buffer there = filledBuffer(gpu, countAt(state.point(), "size", 1));
  const Buffer here = Buffer::allocate(gpu, there.size(),
                                       path == kPageable ? MemoryKind::Host : MemoryKind::Pinned);
  std::ranges::fill(here.hostSpan<char>(), 1);
  const Buffer& to = toHost ? here : there;
  const Buffer& from = toHost ? there : here;
  const auto run = [&](const Stream& stream) {
    if (path != kDriver) return stream.copy(to, from);
    const device::DeviceScope scope(gpu);
    device::driver()
        .memcpyAsync(copyAddress(to), copyAddress(from), to.size(),
                     static_cast<CUstream>(stream.nativeHandle()))
        .check(gpu.label());
  };
  state.measure({.run = run, .bytes = to.size(), .crossesBus = true});
}

/// By the host's clock: what queuing one empty kernel costs, or queuing it and waiting for it.
void measureLaunch(State& state) {
  constexpr int kLaunches = 100;
  const device::Device& device = state.device();
  const bool bare = choiceAt(state.point(), "via", {"kiln", "driver"}) == 1;
  const bool waits = choiceAt(state.point(), "until", {"queued", "done"}) == 1;
  const auto kernel = Probes(device).kernel("nothing");
  const Stream stream(device);
  // The bare calls find their context current; Kiln's make it so themselves.
  std::optional<device::DeviceScope> scope;
  if (bare) {
    device::gpuOf(device, "driver");
    scope.emplace(device);
  }
  auto* function = static_cast<CUfunction>(kernel->nativeHandle());
  auto* handle = static_cast<CUstream>(stream.nativeHandle());
  uint64_t argument = 0;
  void* arguments[] = {&argument};
  state.harness().measure("launch", state.point(), [&] {
    stream.synchronize();
    const Stopwatch watch;
    for (int i = 0; i < kLaunches; ++i) {
      if (bare) {
        device::driver()
            .launchKernel(function, 1, 1, 1, 32, 1, 1, 0, handle, arguments, nullptr)
            .check(device.label());
        if (waits) device::driver().streamSynchronize(handle).check(device.label());
      } else {
        kernel->launch({.grid = {1}, .block = {32}, .stream = &stream}, {argument});
        if (waits) stream.synchronize();
      }
    }
    return watch.elapsedMs() / kLaunches;
  });
}

/// By the host's clock: from the interrupt of a kernel that fills the device, to its end.
void measureInterrupt(State& state) {
  const auto kernel = Probes(state.device()).kernel("spin");
  const Stream stream(state.device());
  const device::KernelControl control(stream);
  const Buffer started = Buffer::allocate(state.device(), sizeof(uint32_t), MemoryKind::Pinned);
  const std::atomic_ref hasStarted(started.hostSpan<uint32_t>()[0]);
  unsigned round = 0;
  state.harness().measure("interrupt", state.point(), [&] {
    control.reset();
    hasStarted = 0;
    kernel->launch({.stream = &stream}, {control, started});
    while (hasStarted == 0 && !stream.idle()) std::this_thread::yield();
    // At another moment of the kernel's polling each time.
    std::this_thread::sleep_for(std::chrono::microseconds(200 + ++round * 37 % 100));
    const Stopwatch watch;
    control.interrupt();
    stream.synchronize();
    return watch.elapsedMs();
  });
}

}  // namespace

size_t choiceAt(const SweepPoint& point, std::string_view name,
                const std::vector<std::string>& choices) {
  const std::string& value = *point.find(name);
  const auto found = std::ranges::find(choices, value);
  if (found != choices.end()) return found - choices.begin();
  throw InputError(
      concat(name, " is one of ", join(choices, ", ", std::identity()), "; not ", value));
}

std::vector<Benchmark> deviceBenchmarks(const device::Device& device) {
  const bool onGpu = device::isGpu(device);
  const std::string large = spellCount(static_cast<int64_t>(largeBufferBytes(device) / 2));
  const Axis sizes{"size", {"1Mi", "16Mi", large}};
  const Axis block{"block", {"256"}};
  const std::vector<Axis> tables{
      {"size", {"4Ki", "1Mi", "16Mi", large}}, {"count", {onGpu ? "32Mi" : "4Mi"}}, block};
  std::vector<Benchmark> all{
      {"read", {sizes, block}, measureRead},
      {"copy", {sizes}, measureCopy},
      {"gather", tables, std::bind_front(measureAccesses, "gather")},
      {"atomics", tables, std::bind_front(measureAccesses, "atomics")},
      {"transfers",
       {{"size", {"64Mi"}}, {"to", {"device", "host"}}, {"via", {"pinned", "driver", "pageable"}}},
       measureTransfer},
      {"launch",
       {{"until", {"queued", "done"}}, Axis::parse(onGpu ? "via=kiln,driver" : "via=kiln")},
       measureLaunch},
      {"interrupt", {}, measureInterrupt}};
  if (!onGpu) std::erase_if(all, [](const auto& one) { return one.name == "transfers"; });
  return all;
}

}  // namespace kiln::bench
