#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "QueryEngine/Device/Device.h"
#include "Shared/FunctionRef.h"

namespace kiln {

/// Counts one device's memory against its limit. Thread-safe; held in a `shared_ptr`.
class MemoryBudget : public std::enable_shared_from_this<MemoryBudget> {
 public:
  MemoryBudget(std::string deviceName, uint64_t limitBytes);

  /// Calls `allocate` if `bytes` fit, and counts them for as long as the result lives.
  /// @throws OutOfMemoryError
  DeviceMemory charge(size_t bytes, FunctionRef<std::shared_ptr<void>()> allocate);

  ComputeDevice::MemoryUse use() const { return {limit_, current_, peak_}; }

 private:
  class Charge;

  const std::string deviceName_;
  const uint64_t limit_;
  std::atomic<uint64_t> current_{0};
  std::atomic<uint64_t> peak_{0};
};

}  // namespace kiln
