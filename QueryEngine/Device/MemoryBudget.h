#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "QueryEngine/Device/Admission.h"
#include "QueryEngine/Device/Device.h"
#include "Shared/FunctionRef.h"

namespace kiln {

/// Memory that can be given up when other work needs the room.
class Evictable {
 public:
  virtual ~Evictable() = default;

  /// Gives it up, unless it is in use or gone already.
  virtual bool evict() = 0;

  /// Makes it the most recently used.
  void touch() const;
  uint64_t lastUse() const { return lastUse_; }

 private:
  mutable std::atomic<uint64_t> lastUse_{0};
};

/// What one queue has allocated, with its padding.
struct WorkingMemory {
  std::atomic<uint64_t> current{0};
  uint64_t peak = 0;  ///< As it would have been had no allocation been refused.
};

/// Counts one device's memory against its limit. Thread-safe; held in a `shared_ptr`.
class MemoryBudget : public std::enable_shared_from_this<MemoryBudget> {
 public:
  MemoryBudget(std::string deviceName, uint64_t limitBytes);

  /// Calls `allocate`, and counts `bytes` and their padding for as long as the result lives. To
  /// make room it evicts what was used least recently.
  /// @throws OutOfMemoryError
  DeviceMemory charge(size_t bytes, FunctionRef<std::shared_ptr<void>()> allocate,
                      const std::shared_ptr<WorkingMemory>& account = {});

  /// Offers something for eviction, for as long as it lives.
  void track(const std::shared_ptr<Evictable>& evictable);

  /// Sets the limit to these bytes, or to its first value if that is less, and evicts what it can
  /// of the excess.
  void lowerLimit(uint64_t bytes);

  ComputeDevice::MemoryUse use() const { return {limit_, current_, peak_}; }
  Admission& admission() { return admission_; }

 private:
  class Charge;

  bool tryTake(uint64_t bytes);
  bool evictOldest();

  const std::string deviceName_;
  const uint64_t firstLimit_;
  std::atomic<uint64_t> limit_;
  std::atomic<uint64_t> current_{0};
  std::atomic<uint64_t> peak_{0};
  Admission admission_;

  std::mutex evicting_;
  std::mutex trackedMutex_;
  std::vector<std::weak_ptr<Evictable>> tracked_;
};

/// What an allocation takes from a budget.
constexpr uint64_t chargeFor(uint64_t bytes) { return bytes + DeviceMemory::kPaddingBytes; }

MemoryBudget& budgetOf(const ComputeDevice& device);
/// The budget for the columns that a device keeps on the host: the CPU's own, or a GPU's
/// `HostResources::hostBudget`.
MemoryBudget& hostBudgetOf(const ComputeDevice& device);
inline bool worksInHostMemory(const ComputeDevice& device) {
  return device.kind() == TargetKind::Cpu;
}
const WorkingMemory& workingMemoryOf(const Queue& queue);

}  // namespace kiln
