#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "kiln/device/Buffer.h"

namespace kiln {

/// Keeps the small blocks that were freed on one stream of a GPU for its next allocations. The
/// driver's pool takes 4 µs to allocate and free, and a short query does so dozens of times.
/// Thread-safe; held in a `shared_ptr`.
class BlockCache : public std::enable_shared_from_this<BlockCache> {
 public:
  /// @param mostBytes  What it may keep; 0 to keep nothing.
  BlockCache(device::Stream stream, size_t mostBytes)
      : stream_(std::move(stream)), mostBytes_(mostBytes) {}

  /// Padded as `DeviceMemory` is, and allocated and freed in the order of the stream.
  std::shared_ptr<void> allocate(size_t bytes);

 private:
  device::Buffer take(size_t classBytes);
  device::Buffer allocateAnew(size_t bytes);
  void keep(device::Buffer block) noexcept;

  const device::Stream stream_;
  const size_t mostBytes_;
  std::mutex mutex_;
  std::unordered_map<size_t, std::vector<device::Buffer>> bySize_;
  size_t cachedBytes_ = 0;
};

}  // namespace kiln
