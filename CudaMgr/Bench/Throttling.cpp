#include "CudaMgr/Bench/Throttling.h"

#include <dlfcn.h>

#include <cstdlib>
#include <utility>

namespace kiln::bench {
namespace {

struct Nvml {
  int (*deviceOf)(const char* pciBusId, void** device) = nullptr;
  int (*reasonsOf)(void* device, unsigned long long* reasons) = nullptr;
};

/// A library that stands in for the driver stands in for this one too.
Nvml loadNvml() {
  const char* chosen = secure_getenv("KILN_CUDA_DRIVER");
  void* library = dlopen(chosen != nullptr && *chosen != 0 ? chosen : "libnvidia-ml.so.1",
                         RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return {};
  const auto start = reinterpret_cast<int (*)()>(dlsym(library, "nvmlInit_v2"));
  if (start == nullptr || start() != 0) return {};
  return {reinterpret_cast<decltype(Nvml::deviceOf)>(
              dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2")),
          reinterpret_cast<decltype(Nvml::reasonsOf)>(
              dlsym(library, "nvmlDeviceGetCurrentClocksThrottleReasons"))};
}

}  // namespace

std::string throttleReasons(const device::DeviceInfo& gpu) {
  static const Nvml nvml = loadNvml();
  void* device = nullptr;
  unsigned long long reasons = 0;
  if (nvml.deviceOf == nullptr || nvml.reasonsOf == nullptr ||
      nvml.deviceOf(gpu.pciBusId.c_str(), &device) != 0 || nvml.reasonsOf(device, &reasons) != 0) {
    return {};
  }
  constexpr std::pair<unsigned, const char*> kNames[] = {
      {0x04, "its power limit"}, {0x60, "its temperature"}, {0x88, "a hardware slowdown"}};
  std::string text;
  for (const auto& [bits, name] : kNames) {
    if ((reasons & bits) != 0) text.append(text.empty() ? "" : " and ").append(name);
  }
  return text;
}

}  // namespace kiln::bench
