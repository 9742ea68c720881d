#include "QueryEngine/Device/Device.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "CudaMgr/Host/Cpu.h"
#include "CudaMgr/Host/HostPool.h"
#include "CudaMgr/Sizes.h"
#include "CudaMgr/State.h"
#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Device/HostArray.h"
#include "QueryEngine/Device/QueuePool.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

static_assert(offsetof(CpuWorker, index) == offsetof(device::HostWorker, index));
static_assert(offsetof(CpuWorker, count) == offsetof(device::HostWorker, count));
static_assert(offsetof(CpuWorker, cursor) == offsetof(device::HostWorker, cursor));

class LoadedKernel final : public PipelineKernel {
 public:
  explicit LoadedKernel(std::unique_ptr<device::DeviceKernel> kernel, unsigned blockSize = 0,
                        size_t dynamicSharedBytes = 0)
      : kernel_(std::move(kernel)) {
    const device::Occupancy occupancy = kernel_->occupancy(blockSize, dynamicSharedBytes);
    resources_.maxGroups = occupancy.residentBlocks;
    if (!device::isGpu(kernel_->stream().device())) return;
    resources_.registers = kernel_->attributes().registers;
    resources_.sharedBytes = kernel_->attributes().staticSharedBytes + dynamicSharedBytes;
    resources_.blockSize = occupancy.blockSize;
    resources_.occupancy = occupancy.fraction;
  }

  const Resources& resources() const override { return resources_; }
  const device::DeviceKernel& kernel() const { return *kernel_; }

 private:
  std::unique_ptr<device::DeviceKernel> kernel_;
  Resources resources_;
};

class EngineDevice final : public ComputeDevice {
 public:
  EngineDevice(const device::Device& device, std::shared_ptr<ThreadPool> threads,
               uint64_t limitBytes, HostResources host)
      : device_(device),
        queues_(std::make_shared<QueuePool>(device, std::move(threads), limitBytes,
                                            withHostBudget(std::move(host)))) {}

  ~EngineDevice() override {
    queues_.reset();
    try {
      // The GPU stays open, and other processes may want its memory.
      if (device::isGpu(device_)) device_.trimPool();
    } catch (const std::exception& error) {
      logWarning(error.what());
    }
  }

  const device::Device& device() const { return device_; }
  MemoryBudget& budget() const { return *queues_->budget; }
  const HostResources& lent() const { return queues_->host; }

  TargetKind kind() const override {
    return device::isGpu(device_) ? TargetKind::Cuda : TargetKind::Cpu;
  }
  std::string name() const override { return device_.label(); }
  int computeCapability() const override { return device_.info().computeCapability; }

  std::unique_ptr<Queue> makeQueue(const StopToken& stop) override {
    return queues_->makeQueue(stop);
  }

  DeviceMemory makeResident(const DeviceMemory& host, const StopToken& stop) override {
    MemoryBudget& budget = *queues_->budget;
    const bool gpu = device::isGpu(device_);
    const HostArray* array = HostArray::of(host.owner);
    const bool counted = array != nullptr && array->belongsTo(budget);
    // A small part must not keep the whole of its array from being evicted.
    if (!gpu && (!counted || host.bytes >= array->bytes() / 4 * 3)) {
      if (std::shared_ptr<void> shared = HostArray::hold(host.owner)) {
        if (counted) return {std::move(shared), host.bytes};
        return budget.charge(host.bytes, [&] { return shared; });
      }
    }
    const HostResources& lent = queues_->host;
    const device::Stream stream = streamForCopy();
    DeviceMemory resident =
        budget.charge(host.bytes, [&] { return lent.allocatePadded(stream, host.bytes); });
    const auto pinned =
        gpu && HostArray::isPinned(host.owner) ? HostArray::map(host.owner, *this) : nullptr;
    if (pinned) {
      stream.state().copy(resident.address(), device::toAddress(pinned.get()), host.bytes);
    } else if (host.bytes != 0) {
      stream.state().upload(resident.address(), host.owner.get(), host.bytes,
                            {queues_->threads.get(), &stop});
    }
    stream.synchronize();
    if (array != nullptr) array->dropPages(host.owner.get(), host.bytes);
    return resident;
  }

  std::shared_ptr<PipelineKernel> loadPtx(const std::string& ptx, const std::string& entry,
                                          unsigned blockSize, size_t dynamicSharedBytes) override {
    // A kernel that knows its block size asks for no more shared memory than its static arrays
    // need.
    const device::GpuKernelOptions options{.blockSize = dynamicSharedBytes == 0 ? blockSize : 0,
                                           .parameterCount = 1};
    return std::make_shared<LoadedKernel>(
        device::createDeviceKernel(device::Module::load(device_, ptx), entry, options), blockSize,
        dynamicSharedBytes);
  }

  std::shared_ptr<PipelineKernel> loadHostCode(void* function, const std::string& name,
                                               std::shared_ptr<void> owner) override {
    return std::make_shared<LoadedKernel>(device::createDeviceKernel(
        device_, reinterpret_cast<device::HostFunction>(function), name, {std::move(owner)}));
  }

  MemoryUse memoryUse() const override { return queues_->budget->use(); }
  ThreadPool& threadPool() const override { return *queues_->threads; }

  const device::DeviceKernel& builtIn(std::string_view image, const std::string& name,
                                      const device::GpuKernelOptions& options) {
    const std::scoped_lock lock(mutex_);
    auto module = builtIns_.find(image.data());
    if (module == builtIns_.end()) {
      module = builtIns_.emplace(image.data(), device::Module::load(device_, image)).first;
    }
    auto& kernel = module->second.kernels[name];
    if (!kernel) kernel = device::createDeviceKernel(module->second.module, name, options);
    return *kernel;
  }

 private:
  HostResources withHostBudget(HostResources host) const {
    if (!host.hostBudget && device::isGpu(device_)) host.hostBudget = makeHostBudget();
    return host;
  }

  device::Stream streamForCopy() const {
    if (!device::isGpu(device_)) return device::makeImmediateStream(device_);
    const HostResources& lent = queues_->host;
    // The host's allocator holds on to the stream of each block, so those share one.
    return lent.allocator ? lent.stream.value_or(device_.defaultStream()) : device::Stream(device_);
  }

  struct BuiltIn {
    device::Module module;
    std::map<std::string, std::unique_ptr<device::DeviceKernel>> kernels;
  };

  device::Device device_;
  std::shared_ptr<QueuePool> queues_;
  std::mutex mutex_;
  std::map<const char*, BuiltIn> builtIns_;
};

}  // namespace

DeviceMemory allocateHost(size_t bytes) {
  using device::HostPool;
  const size_t padded = std::min(bytes, device::kLargestBytes) + DeviceMemory::kPaddingBytes;
  const auto release = [padded](void* block) { HostPool::instance().release(block, padded); };
  return {std::shared_ptr<void>(HostPool::instance().allocate(padded), release), bytes};
}

std::optional<std::string> whyUnavailable(TargetKind kind) {
  return kind == TargetKind::Cpu ? std::nullopt : device::whyNoGpu();
}

std::shared_ptr<ComputeDevice> openDevice(TargetKind kind, int ordinal,
                                          std::shared_ptr<ThreadPool> pool,
                                          uint64_t memoryLimitBytes) {
  const device::Device device =
      kind == TargetKind::Cpu ? device::makeCpu(pool) : device::Device::gpu(ordinal);
  return openDevice(device, std::move(pool), memoryLimitBytes, {});
}

std::shared_ptr<ComputeDevice> openDevice(const device::Device& device,
                                          std::shared_ptr<ThreadPool> pool,
                                          uint64_t memoryLimitBytes, HostResources resources) {
  // A host's allocator may hold all that is free, and knows its own limit.
  if (memoryLimitBytes == 0 && resources.allocator) memoryLimitBytes = device.info().memoryBytes;
  // The rest is for what the limit does not count: code, results and the host program.
  if (memoryLimitBytes == 0) memoryLimitBytes = device.memoryUse().freeBytes / 100 * 95;
  return std::make_shared<EngineDevice>(device, std::move(pool), memoryLimitBytes,
                                        std::move(resources));
}

std::shared_ptr<ComputeDevice> adoptDevice(const device::Device& device) {
  auto pool = device::isGpu(device)
                  ? std::make_shared<ThreadPool>(1)
                  : std::shared_ptr<ThreadPool>(device.state(), &device::threadsOf(device));
  return std::make_shared<EngineDevice>(device, std::move(pool), device::kLargestBytes,
                                        HostResources());
}

const device::Device& deviceOf(const ComputeDevice& computeDevice) {
  return static_cast<const EngineDevice&>(computeDevice).device();
}

MemoryBudget& budgetOf(const ComputeDevice& device) {
  return static_cast<const EngineDevice&>(device).budget();
}

MemoryBudget& hostBudgetOf(const ComputeDevice& device) {
  if (worksInHostMemory(device)) return budgetOf(device);
  return *static_cast<const EngineDevice&>(device).lent().hostBudget;
}

std::shared_ptr<MemoryBudget> makeHostBudget(uint64_t limitBytes) {
  // The rest is for reading files, for results and for the host program.
  if (limitBytes == 0) limitBytes = device::queryHostMemory().totalBytes / 4 * 3;
  return std::make_shared<MemoryBudget>("the host", limitBytes);
}

const device::DeviceKernel& kernelOf(const PipelineKernel& kernel) {
  return static_cast<const LoadedKernel&>(kernel).kernel();
}

const device::DeviceKernel& builtInKernel(ComputeDevice& gpu, std::string_view image,
                                          const std::string& name,
                                          const device::GpuKernelOptions& options) {
  return static_cast<EngineDevice&>(gpu).builtIn(image, name, options);
}

void launchBuiltIn(ComputeDevice& gpu, Queue& queue, std::string_view image,
                   const std::string& name, unsigned blocks, unsigned blockSize,
                   std::initializer_list<device::Argument> arguments) {
  builtInKernel(gpu, image, name, {.blockSize = blockSize, .parameterCount = arguments.size()})
      .launch({.grid = {blocks}, .block = {blockSize}, .stream = &streamOf(queue)}, arguments);
}

}  // namespace kiln
