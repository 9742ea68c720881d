#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "Shared/Cgroup.h"

namespace kiln::device {

/// The machine's memory, or its container's where that is less.
HostMemory queryHostMemory();

/// The process's cache of host memory. Freed blocks are kept by size class, so that work that
/// repeats takes no system call and no page fault. It holds at most a quarter of the machine's
/// memory, and gives blocks back, oldest first, when the machine runs short. Thread-safe.
class HostPool {
 public:
  static constexpr size_t kAlignment = 256;

  /// Never destroyed, so blocks may outlive `main`.
  static HostPool& instance();

  /// Uninitialised; on huge pages when large.
  /// @throws OutOfMemoryError
  void* allocate(size_t bytes);
  /// `bytes` is what `allocate` was given.
  void release(void* block, size_t bytes) noexcept;

  /// Returns cached blocks to the system until at most `bytes` are left.
  void trimTo(uint64_t bytes) noexcept;
  uint64_t cachedBytes() const;

 private:
  struct Block {
    void* start;
    size_t bytes;
  };
  using ByAge = std::list<Block>;

  HostPool();
  void* takeCached(size_t classBytes);
  void relievePressure(size_t neededBytes);

  const uint64_t machineBytes_;
  mutable std::mutex mutex_;
  ByAge byAge_;
  std::unordered_map<size_t, std::vector<ByAge::iterator>> byClass_;  ///< Each oldest first.
  uint64_t cachedBytes_ = 0;
};

}  // namespace kiln::device
