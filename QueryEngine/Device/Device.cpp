#include "QueryEngine/Device/Device.h"

#include <algorithm>
#include <atomic>
#include <chrono>

#include "CudaMgr/Host/HostPool.h"
#include "CudaMgr/Host/ParallelMemory.h"
#include "CudaMgr/Sizes.h"
#include "QueryEngine/Device/MemoryBudget.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using device::HostPool;

void* pointer(uint64_t address) { return reinterpret_cast<void*>(address); }

struct CpuKernel final : PipelineKernel {
  const Resources& resources() const override { return limits; }

  void (*function)(const uint64_t*, const CpuWorker*) = nullptr;
  std::shared_ptr<void> owner;
  Resources limits;
};

class CpuQueue final : public Queue {
 public:
  CpuQueue(std::shared_ptr<ThreadPool> pool, std::shared_ptr<MemoryBudget> budget,
           const StopToken& stop)
      : pool_(std::move(pool)), budget_(std::move(budget)), onStop_(stop, [this] { flag_ = 1; }) {
    control_.hostStopFlag = reinterpret_cast<uint64_t>(&flag_);
  }

  DeviceMemory allocate(size_t bytes) override {
    return budget_->charge(bytes, [&] { return allocateHost(bytes).owner; });
  }
  void fill(uint64_t address, uint8_t byte, size_t bytes) override {
    device::parallelFill(*pool_, pointer(address), byte, bytes);
  }
  void copy(uint64_t to, uint64_t from, size_t bytes) override {
    device::parallelCopy(*pool_, pointer(to), pointer(from), bytes);
  }
  void upload(uint64_t to, const void* from, size_t bytes) override {
    device::parallelCopy(*pool_, pointer(to), from, bytes);
  }
  void download(void* to, uint64_t from, size_t bytes) override {
    device::parallelCopy(*pool_, to, pointer(from), bytes);
  }
  void launch(const PipelineKernel& kernel, unsigned groups,
              std::span<const uint64_t> arguments) override {
    alignas(128) uint64_t cursor[16] = {};
    pool_->parallelFor(groups, [&](size_t i) {
      const CpuWorker worker{i, groups, cursor};
      static_cast<const CpuKernel&>(kernel).function(arguments.data(), &worker);
    });
  }
  uint64_t controlAddress() const override { return reinterpret_cast<uint64_t>(&control_); }
  ControlBlock readControl() override { return control_; }
  void startClock() override { start_ = std::chrono::steady_clock::now(); }
  double stopClockMs() override {
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start_)
        .count();
  }

 private:
  alignas(256) ControlBlock control_{};
  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<MemoryBudget> budget_;
  std::chrono::steady_clock::time_point start_;
  std::atomic<uint32_t> flag_{0};
  StopToken::Callback onStop_;
};

class CpuDevice final : public ComputeDevice {
 public:
  CpuDevice(std::shared_ptr<ThreadPool> pool, uint64_t limitBytes)
      : pool_(std::move(pool)), budget_(std::make_shared<MemoryBudget>(name(), limitBytes)) {}

  TargetKind kind() const override { return TargetKind::Cpu; }
  std::string name() const override {
    return concat("CPU (", pool_->threads(), pool_->threads() == 1 ? " thread)" : " threads)");
  }
  int computeCapability() const override { return 0; }
  std::unique_ptr<Queue> makeQueue(const StopToken& stop) override {
    return std::make_unique<CpuQueue>(pool_, budget_, stop);
  }
  DeviceMemory makeResident(const DeviceMemory& host, const StopToken&) override {
    return budget_->charge(host.bytes, [&] { return host.owner; });
  }
  std::shared_ptr<PipelineKernel> loadPtx(const std::string&, const std::string&,
                                          unsigned) override {
    throw UnsupportedError("The CPU cannot run PTX");
  }
  std::shared_ptr<PipelineKernel> loadHostCode(void* function, const std::string&,
                                               std::shared_ptr<void> owner) override {
    auto kernel = std::make_shared<CpuKernel>();
    kernel->function = reinterpret_cast<decltype(kernel->function)>(function);
    kernel->owner = std::move(owner);
    kernel->limits.maxGroups = pool_->threads();
    return kernel;
  }
  MemoryUse memoryUse() const override { return budget_->use(); }
  ThreadPool& threadPool() const override { return *pool_; }

 private:
  std::shared_ptr<ThreadPool> pool_;
  std::shared_ptr<MemoryBudget> budget_;
};

}  // namespace

DeviceMemory allocateHost(size_t bytes) {
  const size_t padded = std::min(bytes, device::kLargestBytes) + DeviceMemory::kPaddingBytes;
  const auto release = [padded](void* block) { HostPool::instance().release(block, padded); };
  return {std::shared_ptr<void>(HostPool::instance().allocate(padded), release), bytes};
}

std::optional<std::string> whyUnavailable(TargetKind kind) {
  if (kind == TargetKind::Cpu) return std::nullopt;
  return "This build has no CUDA support";
}

std::shared_ptr<ComputeDevice> openDevice(TargetKind kind, int, std::shared_ptr<ThreadPool> pool,
                                          uint64_t memoryLimitBytes) {
  if (const auto why = whyUnavailable(kind)) throw DeviceError(*why);
  if (memoryLimitBytes == 0) memoryLimitBytes = device::queryHostMemory().availableBytes / 10 * 9;
  return std::make_shared<CpuDevice>(std::move(pool), memoryLimitBytes);
}

}  // namespace kiln
