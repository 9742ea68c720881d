#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Cuda/GpuModels.h"
#include "Shared/Log.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

/// The primary contexts in use. Never destroyed: at exit the driver cleans up, and sooner.
struct OpenGpus {
  std::mutex mutex;
  std::map<int, std::shared_ptr<Gpu>> byIndex;

  static OpenGpus& instance() {
    static auto* const open = new OpenGpus;
    return *open;
  }
};

int gpuCount() {
  int count = 0;
  driver().deviceGetCount(&count).check();
  return count;
}

CUdevice deviceAt(int index) {
  CUdevice device = 0;
  driver().deviceGet(&device, index).check();
  return device;
}

bool hasDriver() {
  try {
    driver();
    return true;
  } catch (const DeviceError&) {
    return false;
  }
}

/// Of a MIG instance the driver gives the instance's own, and ends its name like "MIG 1g.10gb".
std::string uuidOf(CUdevice device, std::string_view name) {
  CUuuid uuid{};
  driver().deviceGetUuid(&uuid, device).check();
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = name.find(" MIG ") == std::string_view::npos ? "GPU" : "MIG";
  for (size_t i = 0; i < sizeof(uuid.bytes); ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    const auto byte = static_cast<uint8_t>(uuid.bytes[i]);
    text += {kDigits[byte >> 4], kDigits[byte & 15]};
  }
  return text;
}

ComputeMode toComputeMode(unsigned mode) {
  if (mode == CU_COMPUTEMODE_DEFAULT) return ComputeMode::Default;
  return mode == CU_COMPUTEMODE_PROHIBITED ? ComputeMode::Prohibited
                                           : ComputeMode::ExclusiveProcess;
}

/// The domain, bus, device and function of "[domain:]bus:device[.function]"; empty if malformed.
std::vector<unsigned> parsePciBusId(std::string_view text) {
  std::vector<unsigned> numbers;
  std::string separators;
  const char* end = text.data() + text.size();
  for (const char* next = text.data();; separators += *next++) {
    const auto [rest, error] = std::from_chars(next, end, numbers.emplace_back(), 16);
    if (error != std::errc()) return {};
    next = rest;
    if (next == end) break;
  }
  if (separators == ":" || separators == ":.")
    numbers.insert(numbers.begin(), 0);
  else if (separators != "::" && separators != "::.")
    return {};
  numbers.resize(4);
  return numbers;
}

bool selects(std::string_view selector, const DeviceInfo& gpu) {
  if (selector.find(':') != std::string_view::npos) {
    const std::vector<unsigned> wanted = parsePciBusId(selector);
    return !wanted.empty() && wanted == parsePciBusId(gpu.pciBusId);
  }
  constexpr size_t kTagLength = 4;
  std::string prefix = lowerCase(selector);
  if (prefix.starts_with("gpu-") || prefix.starts_with("mig-")) prefix.erase(0, kTagLength);
  return !selector.empty() && gpu.uuid.substr(kTagLength).starts_with(prefix);
}

std::string describeChoices(const std::vector<DeviceInfo>& gpus) {
  return join(gpus, "; ", [](const DeviceInfo& gpu) {
    return concat(gpu.index, " (", gpu.name, ", ", gpu.pciBusId, ", ", gpu.uuid, ")");
  });
}

std::vector<DeviceInfo> describeGpus() {
  std::vector<DeviceInfo> gpus(gpuCount());
  for (int index = 0; DeviceInfo& gpu : gpus) gpu = describeGpu(index++);
  return gpus;
}

}  // namespace

DeviceInfo describeGpu(int index) {
  const CUdevice device = deviceAt(index);
  const auto get = [device](CUdevice_attribute attribute) {
    int value = 0;
    driver().deviceGetAttribute(&value, attribute, device).check();
    return static_cast<unsigned>(value);
  };
  char name[256] = {};
  char busId[32] = {};
  size_t memoryBytes = 0;
  driver().deviceGetName(name, sizeof(name) - 1, device).check();
  driver().deviceGetPciBusId(busId, sizeof(busId) - 1, device).check();
  driver().deviceTotalMem(&memoryBytes, device).check();
  return asImitated({
      .kind = DeviceKind::Gpu,
      .index = index,
      .name = name,
      .uuid = uuidOf(device, name),
      .pciBusId = busId,
      .computeCapability = static_cast<int>(10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)),
      .computeMode = toComputeMode(get(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)),
      .integrated = get(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0,
      .memoryBytes = memoryBytes,
      .multiprocessors = get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
      .maxThreadsPerMultiprocessor = get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
      .maxSharedBytesPerBlock = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN),
      .sharedBytesPerMultiprocessor = get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR),
      .cacheBytes = get(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE),
      .clockKHz = get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
      .memoryClockKHz = get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
      .memoryBusBits = get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
      .hasMemoryPools = get(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0,
      .hasManagedMemory = get(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY) != 0,
      .hasHostRegistration = get(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED) != 0,
      .hasVirtualMemory = get(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0,
      .hasIpc = get(CU_DEVICE_ATTRIBUTE_INTEGRATED) == 0,
      .hasDmaBuf = get(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) != 0,
      .limitsKernelTime = get(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) != 0,
  });
}

bool canAccessPeer(int from, int to) {
  int can = 1;
  if (from != to) driver().deviceCanAccessPeer(&can, deviceAt(from), deviceAt(to)).check();
  return can != 0;
}

std::optional<std::string> whyNoGpu() {
  try {
    if (gpuCount() == 0) return "The NVIDIA driver finds no GPU";
    return std::nullopt;
  } catch (const Error& error) {
    return error.what();
  }
}

std::vector<DeviceInfo> listGpus() {
  return hasDriver() ? describeGpus() : std::vector<DeviceInfo>();
}

int driverVersion() { return hasDriver() ? driver().version : 0; }

std::vector<std::vector<bool>> peerMatrix() {
  const int count = hasDriver() ? gpuCount() : 0;
  std::vector<std::vector<bool>> matrix(count);
  for (int from = 0; from < count; ++from) {
    for (int to = 0; to < count; ++to) matrix[from].push_back(canAccessPeer(from, to));
  }
  return matrix;
}

void closeUnusedGpus() {
  OpenGpus& open = OpenGpus::instance();
  const std::scoped_lock lock(open.mutex);
  std::erase_if(open.byIndex, [](const auto& entry) { return entry.second.use_count() == 1; });
}

Device Device::gpu(int index) {
  OpenGpus& open = OpenGpus::instance();
  const std::scoped_lock lock(open.mutex);
  if (const auto found = open.byIndex.find(index); found != open.byIndex.end()) {
    return Device(found->second);
  }
  if (index < 0 || index >= gpuCount()) {
    throw DeviceError(
        concat("There is no GPU ", index, ". The GPUs are: ", describeChoices(describeGpus())));
  }
  const auto gpu =
      std::make_shared<Gpu>(describeGpu(index), deviceAt(index), Gpu::ContextKind::Primary);
  open.byIndex.emplace(index, gpu);
  return Device(gpu);
}

Device Device::gpu(std::string_view selector) {
  int index = 0;
  const auto [end, error] = std::from_chars(selector.begin(), selector.end(), index);
  if (error == std::errc() && end == selector.end()) return gpu(index);

  const std::vector<DeviceInfo> gpus = describeGpus();
  const auto selected = [selector](const DeviceInfo& gpu) { return selects(selector, gpu); };
  const auto matches = std::ranges::count_if(gpus, selected);
  if (matches != 1) {
    throw DeviceError(concat(matches == 0 ? "No GPU" : "More than one GPU", " matches '", selector,
                             "'. The GPUs are: ", describeChoices(gpus)));
  }
  return gpu(std::ranges::find_if(gpus, selected)->index);
}

Device Device::forTarget(std::string_view target, unsigned threads) {
  if (target == "auto" && !whyNoGpu()) {
    try {
      return forTarget("gpu");
    } catch (const DeviceError& error) {
      logWarning(concat("Going on with the CPU: ", error.what()));
    }
  }
  if (target == "cpu" || target == "auto") return cpu(threads);
  constexpr std::string_view kPrefix = "gpu:";
  const std::string selector(target == "gpu"               ? "0"
                             : target.starts_with(kPrefix) ? target.substr(kPrefix.size())
                                                           : "");
  const bool isWellFormed =
      !selector.empty() && selector.front() != '-' &&
      (lowerCase(selector).find_first_not_of("0123456789abcdef:.-") == std::string::npos ||
       selector.starts_with("GPU-") || selector.starts_with("MIG-"));
  if (!isWellFormed) {
    throw InputError(
        concat("Unknown target '", target, "': use auto, cpu, gpu, gpu:N or gpu:UUID"));
  }
  Device device = gpu(selector);
  requireSupported(device);
  return device;
}

Device Device::borrowContext(void* context) {
  auto* borrowed = static_cast<CUcontext>(context);
  if (borrowed == nullptr) driver().ctxGetCurrent(&borrowed).check();
  if (borrowed == nullptr) throw InputError("This thread has no CUDA context to borrow");
  const ContextScope scope(borrowed);
  CUdevice device = 0;
  driver().ctxGetDevice(&device).check();
  int index = 0;
  while (deviceAt(index) != device) ++index;
  return Device(
      std::make_shared<Gpu>(describeGpu(index), device, Gpu::ContextKind::Borrowed, borrowed));
}

}  // namespace kiln::device
