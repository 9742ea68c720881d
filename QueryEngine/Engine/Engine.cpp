#include "QueryEngine/Engine/Engine.h"

#include <algorithm>
#include <ranges>

#include "CudaMgr/Host/HostPool.h"
#include "CudaMgr/State.h"
#include "QueryEngine/Device/HostResources.h"
#include "QueryEngine/Device/MemoryBudget.h"
#include "QueryEngine/Engine/CpuTime.h"
#include "QueryEngine/Target/Backend.h"
#include "Shared/ForkGuard.h"
#include "Shared/Log.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

void warnOfCpu(const std::exception& cause) {
  logWarning(concat("Going on with the CPU: ", cause.what()));
}

std::vector<std::string> expandTarget(const std::string& target) {
  std::vector<std::string> targets;
  if (target == "gpu:all") {
    // With none, opening the first says why.
    const size_t count = whyUnavailable(TargetKind::Cuda) ? 1 : device::listGpus().size();
    for (size_t i = 0; i < count; ++i) targets.push_back(concat("gpu:", i));
    return targets;
  }
  if (target.find(',') == std::string::npos) return {target};
  for (const auto part : std::views::split(target, ','))
    targets.emplace_back(part.begin(), part.end());
  // Their maths functions differ in the last bits, and rows that all compute must be the same.
  const auto all = [&](std::string_view kind) {
    return std::ranges::all_of(targets, [&](const auto& one) { return one.starts_with(kind); });
  };
  if (!all("gpu") && !all("cpu")) {
    throw InputError(concat("The target '", target, "' must list only GPUs, as in gpu:0,gpu:1"));
  }
  return targets;
}

/// After a kernel's fault, or the loss of the GPU, every call of the driver fails.
bool isBroken(ComputeDevice& device) {
  try {
    const StopToken never;
    device.makeQueue(never)->readControl();
    return false;
  } catch (const DeviceError&) {
    return true;
  }
}

}  // namespace

Engine::Engine(RuntimeOptions options, uint64_t hostLimitBytes)
    : options_((noteFirstUse(), std::move(options))),
      hostLimitBytes_(hostLimitBytes),
      threads_(std::make_shared<ThreadPool>(options_.threads)),
      hostBudget_(makeHostBudget(hostLimitBytes)),
      devices_(open(choosesDevice() ? "cpu" : options_.target)),
      gpu_(!choosesDevice() ? DeferredGpu::Open() : [this]() -> std::shared_ptr<DeviceGroup> {
        try {
          if (!whyUnavailable(TargetKind::Cuda)) return open("gpu");
        } catch (const std::exception& error) {
          warnOfCpu(error);
        }
        return nullptr;
      }) {
  // A limit is meant for one device, and so must not hold for another in the meantime.
  if (options_.memoryLimitBytes != 0) settledDevices(StopToken());
}

Engine::PoolTrim::~PoolTrim() { device::HostPool::instance().trimTo(0); }

/// What a host lends is of one device.
bool Engine::choosesDevice() const {
  return options_.target == "auto" && options_.cudaContext == nullptr &&
         options_.cudaStream == nullptr && !options_.allocator;
}

std::shared_ptr<DeviceGroup> Engine::open(const std::string& target) const {
  if (options_.cudaContext != nullptr && target != "auto") {
    throw InputError("A CUDA context chooses the device, so the target must stay auto");
  }
  std::vector<std::shared_ptr<ComputeDevice>> opened;
  for (const std::string& one : expandTarget(target)) {
    const device::Device device = options_.cudaContext != nullptr
                                      ? device::Device::borrowContext(options_.cudaContext)
                                      : findTarget(one, threads_);
    HostResources lent{.allocator = options_.allocator, .hostBudget = hostBudget_};
    if (options_.cudaStream != nullptr)
      lent.stream = device::Stream::borrow(device, options_.cudaStream);
    uint64_t limit = options_.memoryLimitBytes;
    if (!device::isGpu(device) && hostLimitBytes_ != 0 && (limit == 0 || hostLimitBytes_ < limit)) {
      limit = hostLimitBytes_;
    }
    opened.push_back(openDevice(device, threads_, limit, std::move(lent)));
  }
  return std::make_shared<DeviceGroup>(opened);
}

MemoryBudget& Engine::hostBudget() const { return hostBudgetOf(devices()->first()); }

void Engine::limitHost(uint64_t bytes) {
  loweredHostBytes_ = bytes;
  hostBudget_->lowerLimit(bytes);
  const std::shared_ptr<DeviceGroup> group = devices();
  for (const auto& toolchain : group->toolchains)
    hostBudgetOf(*toolchain->device).lowerLimit(bytes);
  const ComputeDevice::MemoryUse use = hostBudgetOf(group->first()).use();
  device::HostPool::instance().trimTo(use.limit - std::min(use.limit, use.current));
}

uint64_t Engine::optionalHostLimit() const {
  return worksInHostMemory(devices()->first()) ? options_.memoryLimitBytes : 0;
}

std::shared_ptr<DeviceGroup> Engine::devices() const {
  const std::scoped_lock lock(mutex_);
  return devices_;
}

std::shared_ptr<DeviceGroup> Engine::settledDevices(const StopToken& stop) {
  if (gpu_.await(stop)) {
    std::unique_lock lock(mutex_);
    if (auto opened = gpu_.take()) moveTo(std::move(opened), std::move(lock));
  }
  return devices();
}

void Engine::moveTo(std::shared_ptr<DeviceGroup> other, std::unique_lock<std::mutex> lock) {
  hostBudgetOf(other->first()).lowerLimit(loweredHostBytes_);
  std::swap(devices_, other);
  other->isRetired = true;
  lock.unlock();
  registry_.dropOutdatedQueries();
}

std::shared_ptr<DeviceGroup> Engine::beginCall(bool onDevice, const StopToken& stop) {
  if (!gpu_.isPending()) return devices();
  gpu_.startIfEarned();
  return gpu_.isDue() || onDevice ? settledDevices(stop) : devices();
}

bool Engine::leavesForGpu(const ReadyQuery& repeated, const StopToken& stop) {
  if (!gpu_.isPending() || !gpu_.isSlow(repeated.query)) return false;
  gpu_.demand();
  return settledDevices(stop) != repeated.devices;
}

bool Engine::leaveIfBroken(std::shared_ptr<DeviceGroup> used, const DeviceError& error) {
  if (used->first().kind() == TargetKind::Cpu) used = devices();  // The call moved to the GPU.
  if (!choosesDevice() || !isBroken(used->first())) return false;
  if (std::unique_lock lock(mutex_); devices_ == used) {
    warnOfCpu(error);
    moveTo(open("cpu"), std::move(lock));
  }
  return true;
}

ReadyQuery Engine::prepare(QueryInput input, const StopToken& stop) {
  ReadyQuery ready;
  load(input, survey(input, stop), ready, stop);
  compile(std::move(input), ready, stop);
  return ready;
}

void Engine::demandGpuIfWorthIt(const QueryInput& input, const UsedFields& used) {
  if (!gpu_.isPending()) return;
  const double cpuMs = (expectedLoadMs(used) + expectedCpuMs(input)) / threads_->threads();
  if (cpuMs >= DeferredGpu::kStartMs) gpu_.demand();
}

UsedFields Engine::survey(QueryInput& input, const StopToken& stop, std::optional<Taker> taker) {
  const std::shared_ptr<DeviceGroup> group = devices();
  UsedFields used = findUsedFields(input, group->first(), stop);
  if (taker && group->toolchains.size() == 1) {
    input.wavedTable = chooseWavedTable(input, used, *taker, group->first());
  }
  // DuckDB writes rows more slowly than the CPU makes them.
  if (!input.wavedTable || taker != Taker::Writer) demandGpuIfWorthIt(input, used);
  return used;
}

void Engine::load(QueryInput& input, const UsedFields& used, ReadyQuery& ready,
                  const StopToken& stop) {
  const Stopwatch watch;
  ready.devices = gpu_.isDue() ? settledDevices(stop) : devices();
  const LoadObserver observer = input.onLoad;
  Stopwatch table;
  input.onLoad = [&](const LoadProgress& progress) {
    if (gpu_.isPending()) gpu_.noteLoading(table.elapsedMs(), progress);
    if (progress.finished) table = {};
    if (observer) observer(progress);
  };
  input.loadsOnHost = ready.devices->toolchains.size() > 1;
  loadFields(used, input, ready.devices->first(), stop);
  input.onLoad = observer;
  if (!input.wavedTable)
    demandGpuIfWorthIt(input, used);  // Some sources have told their rows only now.
  ready.devices = gpu_.isDue() ? settledDevices(stop) : devices();
  ready.loadMs += watch.elapsedMs();
}

void Engine::compile(QueryInput input, ReadyQuery& ready, const StopToken& stop) {
  const auto kernels = [&] {
    const Backend::CacheCounts counts = ready.devices->toolchains[0]->backend->cacheCounts();
    return counts.compiles + counts.quickCompiles;
  };
  const uint64_t known = kernels();
  ready.query = ready.devices->prepare(std::move(input), stop);
  if (kernels() > known) gpu_.noteCompiling();
  ready.loadMs += ready.query->loadMs();
}

ResultSet Engine::run(const ReadyQuery& ready, const StopToken& stop, const RunRequest& request) {
  const Stopwatch watch;
  ResultSet rows = ready.query->run(stop, request);
  if (gpu_.isPending()) gpu_.noteCpuTime(ready.query, watch.elapsedMs());
  return rows;
}

}  // namespace kiln
