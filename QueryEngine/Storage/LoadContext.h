#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <mutex>

#include "QueryEngine/Device/Device.h"
#include "Shared/StopToken.h"
#include "Shared/ThreadPool.h"

namespace kiln {

class MemoryBudget;

/// A thread pool whose loops end when a stop is requested, and the memory for what it stores.
struct LoadContext {
  static constexpr uint64_t kTaskRows = uint64_t{1} << 18;

  ThreadPool& pool;
  const StopToken& stop;
  MemoryBudget* budget = nullptr;
  ComputeDevice* device = nullptr;  ///< If columns may be built there.
  /// The columns serve one pass, which would not repay a dictionary or an estimate of their values.
  bool isBrief = false;

  /// Whether a column of so many rows from the host is built sooner on the device.
  bool prefersDevice(uint64_t rows) const;

  /// A `HostArray` within `budget`, or plain host memory if there is none.
  DeviceMemory allocate(size_t bytes) const;
  /// Whether that would need no eviction and no file.
  bool hasRoomFor(size_t bytes) const;

  void forEach(size_t count, FunctionRef<void(size_t)> task) const;

  /// The same, for tasks that write new memory side by side. Those that run at once lie far apart,
  /// since threads that first touch one huge page together each clear a copy of it.
  void forEachApart(size_t count, FunctionRef<void(size_t)> task) const;

  /// Splits [0, count) into ranges that start at multiples of `kTaskRows`.
  void forEachRange(uint64_t count, FunctionRef<void(uint64_t begin, uint64_t end)> task) const {
    forEach((count + kTaskRows - 1) / kTaskRows,
            [&](size_t i) { task(i * kTaskRows, std::min(count, (i + 1) * kTaskRows)); });
  }
};

/// Waits for a mutex that may be held for long, unless a stop is requested first.
inline std::unique_lock<std::timed_mutex> lockOrStop(std::timed_mutex& mutex,
                                                     const StopToken& stop) {
  std::unique_lock lock(mutex, std::try_to_lock);
  while (!lock && !lock.try_lock_for(std::chrono::milliseconds(2))) stop.check();
  return lock;
}

}  // namespace kiln
