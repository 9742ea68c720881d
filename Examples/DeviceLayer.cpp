// Runs and times a kernel on the GPU, or on the CPU if there is none, and lets the watchdog end a
// launch that would never finish.

#include <algorithm>
#include <cstdio>
#include <numeric>

#include "kiln/device/DeviceKernel.h"

namespace kiln {
std::string_view exampleDeviceLayerPtx();  // DeviceLayer.cu, embedded by the build.
}

using namespace kiln::device;

namespace {

void countStepsOnHost(const uint64_t* arguments, const HostWorker* worker) {
  auto* numbers = reinterpret_cast<uint64_t*>(arguments[0]);
  for (uint64_t i = worker->index; i < arguments[1]; i += worker->count) {
    unsigned steps = 0;
    for (uint64_t n = numbers[i]; n != 1; n = n % 2 == 0 ? n / 2 : 3 * n + 1) {
      if (++steps % 256 == 0 && worker->shouldStop()) return;
    }
    numbers[i] = steps;
  }
}

}  // namespace

int main() try {
  const bool hasGpu = !whyNoGpu();
  const Device device = hasGpu ? Device::gpu() : Device::cpu();
  const auto kernel =
      hasGpu ? createDeviceKernel(Module::load(device, kiln::exampleDeviceLayerPtx()), "countSteps")
             : createDeviceKernel(device, countStepsOnHost, "countSteps");

  constexpr unsigned kCount = 100'000;
  std::vector<uint64_t> numbers(kCount);
  std::iota(numbers.begin(), numbers.end(), 1);
  const Buffer buffer = Buffer::allocate(device, kCount * sizeof(uint64_t));
  buffer.write(numbers);

  DeviceClock clock = kernel->makeClock();
  clock.start();
  kernel->launch({}, {buffer, kCount});  // The occupancy calculator picks the grid.
  const double milliseconds = clock.stop();
  const auto longest = static_cast<unsigned>(std::ranges::max(buffer.read<uint64_t>()));
  std::printf("%s: at most %u steps, in %.3f ms\n", device.label().c_str(), longest, milliseconds);

  // The sequence of 0 never reaches 1. Allow it 10 ms.
  kernel->stream().fill(buffer, 0);
  kernel->initializeDynamicWatchdog(false, uint64_t{10} * device.info().clockKHz);
  kernel->launch({}, {buffer, kCount});
  const bool stopped = kernel->stopReason() == StopReason::Watchdog;
  if (stopped) std::puts("The watchdog stopped the endless launch");
  return longest == 350 && stopped ? 0 : 1;
} catch (const kiln::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
