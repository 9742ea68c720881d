#pragma once

#include <memory>
#include <optional>

#include "QueryEngine/Device/Device.h"
#include "kiln/Allocator.h"
#include "kiln/device/Stream.h"

namespace kiln {

class MemoryBudget;

/// @param limitBytes  0 for most of the machine's memory.
std::shared_ptr<MemoryBudget> makeHostBudget(uint64_t limitBytes = 0);

/// What a host program lends to a device, in place of Kiln's own.
struct HostResources {
  std::optional<device::Stream> stream;  ///< Every queue's.
  std::shared_ptr<Allocator> allocator;
  /// For what a GPU keeps on the host. By default `makeHostBudget()`.
  std::shared_ptr<MemoryBudget> hostBudget;

  /// Padded memory, allocated and freed in the order of `stream`.
  /// @throws OutOfMemoryError
  std::shared_ptr<void> allocatePadded(const device::Stream& on, size_t bytes) const;
};

/// `openDevice` for a GPU that is open already, in any context, or for the CPU.
std::shared_ptr<ComputeDevice> openDevice(const device::Device& device,
                                          std::shared_ptr<ThreadPool> pool,
                                          uint64_t memoryLimitBytes, HostResources resources);

/// `Device::forTarget`, with a CPU that works with the threads of `pool`.
/// @throws InputError, DeviceError
device::Device findTarget(const std::string& target, std::shared_ptr<ThreadPool> pool);

}  // namespace kiln
