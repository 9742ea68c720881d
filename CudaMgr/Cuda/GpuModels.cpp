#include "CudaMgr/Cuda/GpuModels.h"

#include <cuda.h>

#include <charconv>
#include <cstdlib>
#include <ranges>

#include "CudaMgr/State.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

std::string_view imitation() {
  const char* wanted = secure_getenv("KILN_IMITATE_GPU");
  return wanted == nullptr ? "" : wanted;
}

}  // namespace

void requireSupported(const Device& device) {
  const int capability = device.info().computeCapability;
  if (!isGpu(device) || capability >= kOldestComputeCapability) return;
  throw DeviceError(concat(device.label(), " is too old: it is sm_", capability,
                           ", and Kiln needs Turing (sm_", kOldestComputeCapability,
                           ") or newer. Use another GPU, or the target cpu"));
}

DeviceInfo withLimitsOf(int computeCapability, DeviceInfo gpu) {
  struct Limits {
    int since;
    unsigned threads;
    unsigned sharedKiB;
  };
  constexpr Limits kLimits[] = {{0, 1024, 64},    {80, 2048, 164}, {86, 1536, 100},
                                {87, 1536, 164},  {88, 1536, 100}, {90, 2048, 228},
                                {110, 1536, 228}, {120, 1536, 100}};
  for (const Limits& limits : kLimits) {
    if (limits.since > computeCapability) break;
    gpu.maxThreadsPerMultiprocessor = limits.threads;
    gpu.sharedBytesPerMultiprocessor = limits.sharedKiB * 1024;
  }
  // From Ampere on, the driver takes some of each block's.
  gpu.maxSharedBytesPerBlock =
      gpu.sharedBytesPerMultiprocessor - (computeCapability >= 80 ? 1024 : 0);
  gpu.computeCapability = computeCapability;
  return gpu;
}

DeviceInfo asImitated(DeviceInfo gpu) {
  for (const auto part : std::views::split(imitation(), ',')) {
    const std::string_view word(part.begin(), part.end());
    int capability = 0;
    if (word == "display") {
      gpu.limitsKernelTime = true;
    } else if (word.starts_with("sm_") &&
               std::from_chars(word.begin() + 3, word.end(), capability).ptr == word.end() &&
               capability > 0 && capability <= gpu.computeCapability) {
      gpu = withLimitsOf(capability, std::move(gpu));
    } else {
      throw DeviceError(concat("KILN_IMITATE_GPU takes 'display' and a GPU up to sm_",
                               gpu.computeCapability, ", not '", word, "'"));
    }
    gpu.name += concat(" as ", word);
  }
  return gpu;
}

bool imitatesGpu() { return imitation().find("sm_") != std::string_view::npos; }

}  // namespace kiln::device

std::string_view kiln::imageForDriver(std::string_view (*fatbin)(), std::string_view (*ptx)()) {
  const bool readsFatbin = device::driverVersion() >= CUDA_VERSION && !device::imitatesGpu();
  return readsFatbin ? fatbin() : ptx();
}
