#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "QueryEngine/Device/MemoryBudget.h"
#include "QueryEngine/Storage/Column.h"
#include "QueryEngine/Storage/LoadContext.h"

namespace kiln {

/// Arrays for each device, made when asked for. The device's budget may evict them while nobody
/// holds their `values`. Thread-safe.
class DeviceCache {
 public:
  ColumnArrays get(const ComputeDevice& device, const StopToken& stop,
                   FunctionRef<ColumnArrays()> make);
  /// Nothing if they would have to be made.
  std::optional<ColumnArrays> find(const ComputeDevice& device);

  void evict(const ComputeDevice& device);

 private:
  struct Entry;
  std::shared_ptr<Entry> entryFor(const ComputeDevice& device);

  std::mutex mutex_;
  std::vector<std::shared_ptr<Entry>> entries_;
};

}  // namespace kiln
