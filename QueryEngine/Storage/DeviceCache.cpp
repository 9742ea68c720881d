#include "QueryEngine/Storage/DeviceCache.h"

namespace kiln {

struct DeviceCache::Entry final : Evictable {
  bool evict() override {
    const std::scoped_lock lock(mutex);
    if (!arrays || arrays->values.owner.use_count() > 1) return false;
    arrays.reset();
    return true;
  }

  std::optional<ColumnArrays> use() {
    const std::scoped_lock lock(mutex);
    touch();
    return arrays;
  }

  const ComputeDevice* device = nullptr;
  /// Tells a closed device from a new one at the same address.
  std::weak_ptr<const ComputeDevice> life;
  std::timed_mutex making;
  std::mutex mutex;
  std::optional<ColumnArrays> arrays;
};

ColumnArrays DeviceCache::get(const ComputeDevice& device, const StopToken& stop,
                              FunctionRef<ColumnArrays()> make) {
  const std::shared_ptr<Entry> entry = entryFor(device);
  const auto making = lockOrStop(entry->making, stop);
  if (auto known = entry->use()) return std::move(*known);
  ColumnArrays made = make();
  const std::scoped_lock lock(entry->mutex);
  entry->arrays = made;
  return made;
}

std::optional<ColumnArrays> DeviceCache::find(const ComputeDevice& device) {
  return entryFor(device)->use();
}

void DeviceCache::evict(const ComputeDevice& device) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [&](const auto& entry) { return entry->device == &device; });
}

std::shared_ptr<DeviceCache::Entry> DeviceCache::entryFor(const ComputeDevice& device) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(entries_, [](const auto& entry) { return entry->life.expired(); });
  for (const auto& entry : entries_) {
    if (entry->device == &device) return entry;
  }
  const auto entry = entries_.emplace_back(std::make_shared<Entry>());
  entry->device = &device;
  entry->life = device.weak_from_this();
  budgetOf(device).track(entry);
  return entry;
}

}  // namespace kiln
