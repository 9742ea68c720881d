#include "Tools/Cli/Commands.h"
#include "Tools/Cli/Console.h"
#include "Tools/Cli/JsonObject.h"
#include "Tools/Cli/Options.h"
#include "Tools/Results/Strings.h"
#include "kiln/device/Device.h"

namespace kiln::tools {
namespace {

using device::DeviceInfo;

bool isGpu(const DeviceInfo& info) { return info.kind == device::DeviceKind::Gpu; }

std::string targetOf(const DeviceInfo& info) {
  return isGpu(info) ? formatted("gpu:%d", info.index) : "cpu";
}

std::string driverVersion() {
  const int version = device::driverVersion();
  return formatted("%d.%d", version / 1000, version % 1000 / 10);
}

std::string describe(const DeviceInfo& info) {
  const double gibibytes = static_cast<double>(info.memoryBytes) / (1 << 30);
  std::string text =
      formatted("%-6s %s, %.1f GiB, ", targetOf(info).c_str(), info.name.c_str(), gibibytes);
  if (!isGpu(info)) return text + formatted("%u threads\n", info.multiprocessors);
  return text + formatted("%u SMs, sm_%d, CUDA %s\n       %s, PCI %s, compute mode %s%s\n",
                          info.multiprocessors, info.computeCapability, driverVersion().c_str(),
                          info.uuid.c_str(), info.pciBusId.c_str(),
                          std::string(toString(info.computeMode)).c_str(),
                          info.limitsKernelTime ? ", with a display's watchdog" : "");
}

JsonObject toJson(const DeviceInfo& info) {
  JsonObject object;
  object.add("target", targetOf(info))
      .add("kind", isGpu(info) ? "gpu" : "cpu")
      .add("name", info.name);
  object.add("memory_bytes", info.memoryBytes).add("cache_bytes", info.cacheBytes);
  if (!isGpu(info)) return object.add("threads", info.multiprocessors);
  return object.add("index", info.index)
      .add("uuid", info.uuid)
      .add("pci_bus_id", info.pciBusId)
      .add("compute_capability", info.computeCapability)
      .add("compute_mode", toString(info.computeMode))
      .add("integrated", info.integrated)
      .add("limits_kernel_time", info.limitsKernelTime)
      .add("multiprocessors", info.multiprocessors)
      .add("max_threads_per_multiprocessor", info.maxThreadsPerMultiprocessor)
      .add("max_shared_bytes_per_block", info.maxSharedBytesPerBlock)
      .add("clock_khz", info.clockKHz)
      .add("memory_clock_khz", info.memoryClockKHz)
      .add("memory_bus_bits", info.memoryBusBits);
}

}  // namespace

ExitStatus runDevices(Arguments arguments) {
  Options options("kiln devices [--json]\n\nLists the devices by the names that --target takes.");
  bool asJson = false;
  options.flag("json", asJson, "Print JSON");
  if (!options.parse(arguments)) return kDone;

  std::vector<DeviceInfo> devices = device::listGpus();
  devices.push_back(device::Device::cpu().info());
  const auto whyNoGpu = device::whyNoGpu();
  if (asJson) {
    std::vector<JsonObject> objects;
    objects.reserve(devices.size());
    for (const DeviceInfo& info : devices) objects.push_back(toJson(info));
    JsonObject listing;
    listing.add("version", 1).add("devices", objects).add("why_no_gpu", whyNoGpu);
    listing.add("cuda_driver",
                device::driverVersion() == 0 ? std::nullopt : std::optional(driverVersion()));
    print(listing.text() + '\n');
    return kDone;
  }
  for (const DeviceInfo& info : devices) print(describe(info));
  if (whyNoGpu) printNote("No GPU: " + *whyNoGpu);
  return kDone;
}

}  // namespace kiln::tools
