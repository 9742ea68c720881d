#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Device/MemoryBudget.h"
#include "kiln/device/DeviceKernel.h"

namespace kiln {

/// Hands out one device's queues, and keeps the streams and control blocks of those that ended.
/// Thread-safe; held in a `shared_ptr`.
class QueuePool : public std::enable_shared_from_this<QueuePool> {
 public:
  /// A stream, and the control block of the query that has it.
  struct Lane {
    device::Stream stream;
    device::KernelControl control;
  };

  QueuePool(device::Device device, std::shared_ptr<ThreadPool> threads, uint64_t limitBytes);

  std::unique_ptr<Queue> makeQueue(const StopToken& stop);
  /// @param lane  Its control block is reset.
  void giveBack(Lane lane);

  const device::Device device;
  const std::shared_ptr<ThreadPool> threads;
  const std::shared_ptr<MemoryBudget> budget;

 private:
  Lane take();

  std::mutex mutex_;
  std::vector<Lane> spare_;
};

/// Padded memory, allocated and freed in the order of `stream`.
std::shared_ptr<void> allocatePadded(const device::Stream& stream, size_t bytes);

}  // namespace kiln
