#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Storage/Workers.h"

namespace kiln {

/// One value for each device, made when first asked for. Thread-safe.
template <typename Value>
class DeviceCache {
 public:
  Value get(const ComputeDevice& device, const StopToken& stop, FunctionRef<Value()> make) {
    const std::shared_ptr<Entry> entry = entryFor(device);
    const auto lock = lockOrStop(entry->making, stop);
    if (!entry->value) entry->value = make();
    return *entry->value;
  }

  void evict(const ComputeDevice& device) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_, [&](const auto& entry) { return entry->device == &device; });
  }

 private:
  struct Entry {
    const ComputeDevice* device;
    /// Tells a closed device from a new one at the same address.
    std::optional<std::weak_ptr<const ComputeDevice>> life;
    std::timed_mutex making;
    std::optional<Value> value;
  };

  std::shared_ptr<Entry> entryFor(const ComputeDevice& device) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(entries_,
                  [](const auto& entry) { return entry->life && entry->life->expired(); });
    for (const auto& entry : entries_) {
      if (entry->device == &device) return entry;
    }
    const auto entry = entries_.emplace_back(std::make_shared<Entry>());
    entry->device = &device;
    if (auto life = device.weak_from_this(); !life.expired()) entry->life = std::move(life);
    return entry;
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<Entry>> entries_;
};

}  // namespace kiln
