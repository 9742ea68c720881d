#include "QueryEngine/Device/QueuePool.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "CudaMgr/Host/Cpu.h"
#include "CudaMgr/Host/HostPool.h"
#include "CudaMgr/Sizes.h"
#include "CudaMgr/State.h"
#include "QueryEngine/Device/CudaQueue.h"
#include "QueryEngine/Device/LaunchLimit.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

using ControlHeader = device::KernelControl::Header;
static_assert(sizeof(ControlBlock) == device::KernelControl::kBytes);
static_assert(offsetof(ControlBlock, status) == offsetof(ControlHeader, status));
static_assert(offsetof(ControlBlock, nextRelayNs) == offsetof(ControlHeader, nextRelayNs));
static_assert(offsetof(ControlBlock, hostStopFlag) == offsetof(ControlHeader, hostStopFlag));

class StreamQueue final : public Queue {
 public:
  StreamQueue(std::shared_ptr<QueuePool> pool, QueuePool::Lane lane, const StopToken& stop)
      : pool_(std::move(pool)),
        lane_(std::move(lane)),
        work_(lane_.stream.state()),
        clock_(lane_.stream),
        stop_(stop) {
    onStop_.emplace(stop, [this] { lane_.control.interrupt(); });
  }

  ~StreamQueue() override {
    try {
      work_.synchronize();
      onStop_.reset();
      lane_.control.reset();
      pool_->giveBack(std::move(lane_));
    } catch (const std::exception& error) {
      logWarning(error.what());
    }
  }

  const device::Stream& stream() const { return lane_.stream; }
  const WorkingMemory& workingMemory() const { return *workingMemory_; }

  void* pinned(size_t bytes) {
    // Pinning is slow, and every lane keeps what it has pinned.
    if (bytes > 16 * device::kMiB) return nullptr;
    if (bytes > lane_.pinned.size()) {
      lane_.pinned = device::Buffer::allocate(
          pool_->device, std::bit_ceil(std::max(bytes, device::kMiB)), device::MemoryKind::Pinned);
    }
    return lane_.pinned.hostPointer();
  }

  DeviceMemory allocate(size_t bytes) override {
    const auto obtain = [&] {
      return pool_->host.allocator ? pool_->host.allocatePadded(lane_.stream, bytes)
                                   : lane_.blocks->allocate(bytes);
    };
    DeviceMemory memory = pool_->budget->charge(bytes, obtain, workingMemory_);
    if (!device::isGpu(pool_->device)) {  // What the host's pool caches counts against the limit.
      const ComputeDevice::MemoryUse use = pool_->budget->use();
      device::HostPool::instance().trimTo(use.limit - std::min(use.current, use.limit));
    }
    return memory;
  }

  void fill(uint64_t address, uint8_t byte, size_t bytes) override {
    // Each piece takes a few milliseconds, on the CPU even if its pages are new.
    const size_t piece =
        device::kMiB * (device::isGpu(pool_->device) ? 4096 : 4 * pool_->threads->threads());
    for (size_t done = 0; done < bytes; done += piece) {
      if (done > 0) {
        work_.synchronize();
        stop_.check();
      }
      work_.fill(address + done, byte, std::min(piece, bytes - done));
    }
  }
  void copy(uint64_t to, uint64_t from, size_t bytes) override {
    if (bytes != 0) work_.copy(to, from, bytes);
  }
  void upload(uint64_t to, const void* from, size_t bytes) override {
    if (bytes != 0) work_.upload(to, from, bytes, {pool_->threads.get()});
  }
  void uploadMade(uint64_t to, size_t bytes, Fill fill) override {
    if (bytes != 0) work_.uploadMade(to, bytes, fill, {pool_->threads.get(), &stop_});
  }
  void waitFor(const Queue& other) override { lane_.stream.wait(streamOf(other)); }
  void download(void* to, uint64_t from, size_t bytes) override {
    if (bytes == 0) {
      work_.synchronize();
    } else if (lane_.readBack && bytes <= ReadBack::kMostBytes) {
      lane_.readBack->read(to, from, bytes);
    } else {
      work_.download(to, from, bytes, {pool_->threads.get()});
    }
  }

  void launch(const PipelineKernel& kernel, unsigned groups,
              std::span<const uint64_t> arguments) override {
    KILN_CHECK(groups >= 1);
    const PipelineKernel::Resources& use = kernel.resources();
    const size_t dynamicBytes = use.sharedBytes - kernelOf(kernel).attributes().staticSharedBytes;
    launchWithinLimit(lane_.stream, lane_.control, [&] {
      kernelOf(kernel).launch({.grid = {groups},
                               .block = {use.blockSize},
                               .sharedBytes = dynamicBytes,
                               .stream = &lane_.stream},
                              {device::Argument::borrow(arguments.data(), arguments.size_bytes())});
    });
  }

  uint64_t controlAddress() const override { return lane_.control.memory().deviceAddress(); }
  ControlBlock readControl() override {
    ControlBlock block{};
    download(&block, controlAddress(), sizeof(block));
    return block;
  }

  void startClock() override { clock_.start(); }
  double stopClockMs() override { return clock_.stop(); }

 private:
  std::shared_ptr<QueuePool> pool_;
  QueuePool::Lane lane_;
  device::StreamState& work_;
  device::DeviceClock clock_;
  const StopToken& stop_;
  std::optional<StopToken::Callback> onStop_;
  std::shared_ptr<WorkingMemory> workingMemory_ = std::make_shared<WorkingMemory>();
};

}  // namespace

QueuePool::QueuePool(device::Device device, std::shared_ptr<ThreadPool> threads,
                     uint64_t limitBytes, HostResources host)
    : device(std::move(device)),
      threads(std::move(threads)),
      budget(std::make_shared<MemoryBudget>(this->device.label(), limitBytes)),
      host(std::move(host)) {
  device::requireSupported(this->device);
  if (device::isGpu(this->device)) readBackKernel_ = ReadBack::loadKernel(this->device);
  giveBack(makeLane());  // The first query finds one ready.
}

std::unique_ptr<Queue> QueuePool::makeQueue(const StopToken& stop) {
  return std::make_unique<StreamQueue>(shared_from_this(), take(), stop);
}

void QueuePool::giveBack(Lane lane) {
  const std::scoped_lock lock(mutex_);
  spare_.push_back(std::move(lane));
}

QueuePool::Lane QueuePool::take() {
  {
    const std::scoped_lock lock(mutex_);
    if (!spare_.empty()) {
      Lane lane = std::move(spare_.back());
      spare_.pop_back();
      return lane;
    }
  }
  return makeLane();
}

QueuePool::Lane QueuePool::makeLane() const {
  if (!device::isGpu(device)) {  // The host's pool is quick enough as it is.
    const device::Stream stream = device::makeImmediateStream(device);
    return {stream, device::KernelControl(stream), std::make_shared<BlockCache>(stream, 0)};
  }
  const device::Stream stream = host.stream ? *host.stream : device::Stream(device);
  // The budget does not see cached blocks, so there are none where a user has set a tight limit.
  const uint64_t limit = budget->use().limit;
  const size_t cacheBytes = limit < device.info().memoryBytes / 2
                                ? 0
                                : std::min<uint64_t>(256 * device::kMiB, limit / 128);
  return {stream, device::KernelControl(stream), std::make_shared<BlockCache>(stream, cacheBytes),
          ReadBack(readBackKernel_, stream)};
}

void* pinnedScratch(Queue& queue, size_t bytes) {
  return static_cast<StreamQueue&>(queue).pinned(bytes);
}

const WorkingMemory& workingMemoryOf(const Queue& queue) {
  return static_cast<const StreamQueue&>(queue).workingMemory();
}

const device::Stream& streamOf(const Queue& queue) {
  return static_cast<const StreamQueue&>(queue).stream();
}

}  // namespace kiln
