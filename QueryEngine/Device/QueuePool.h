#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "QueryEngine/Device/BlockCache.h"
#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Device/HostResources.h"
#include "QueryEngine/Device/MemoryBudget.h"
#include "QueryEngine/Device/ReadBack.h"
#include "kiln/device/DeviceKernel.h"

namespace kiln {

/// Hands out one device's queues, and keeps the streams and control blocks of those that ended.
/// Thread-safe; held in a `shared_ptr`.
class QueuePool : public std::enable_shared_from_this<QueuePool> {
 public:
  /// A stream, and what the query that has it needs.
  struct Lane {
    device::Stream stream;
    device::KernelControl control;
    std::shared_ptr<BlockCache> blocks;
    std::optional<ReadBack> readBack;  ///< On a GPU.
    device::Buffer pinned;             ///< For `pinnedScratch`.
  };

  QueuePool(device::Device device, std::shared_ptr<ThreadPool> threads, uint64_t limitBytes,
            HostResources host);

  std::unique_ptr<Queue> makeQueue(const StopToken& stop);
  /// @param lane  Its control block is reset.
  void giveBack(Lane lane);

  const device::Device device;
  const std::shared_ptr<ThreadPool> threads;
  const std::shared_ptr<MemoryBudget> budget;
  const HostResources host;

 private:
  Lane take();
  Lane makeLane() const;

  std::shared_ptr<const device::DeviceKernel> readBackKernel_;
  std::mutex mutex_;
  std::vector<Lane> spare_;
};

}  // namespace kiln
