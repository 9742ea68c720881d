#include "QueryEngine/Device/BlockCache.h"

#include "CudaMgr/Sizes.h"
#include "CudaMgr/State.h"
#include "QueryEngine/Device/Device.h"

namespace kiln {

std::shared_ptr<void> BlockCache::allocate(size_t bytes) {
  const size_t padded = bytes + DeviceMemory::kPaddingBytes;
  if (padded > mostBytes_ / 4) {
    const device::Buffer block = allocateAnew(padded);
    return {block.allocation(), device::toPointer(block.deviceAddress())};
  }
  device::Buffer block = take(device::sizeClass(padded, 256));
  void* start = device::toPointer(block.deviceAddress());
  return {start, [cache = shared_from_this(), block = std::move(block)](void*) mutable {
            cache->keep(std::move(block));
          }};
}

device::Buffer BlockCache::take(size_t classBytes) {
  {
    const std::scoped_lock lock(mutex_);
    if (std::vector<device::Buffer>& blocks = bySize_[classBytes]; !blocks.empty()) {
      device::Buffer block = std::move(blocks.back());
      blocks.pop_back();
      cachedBytes_ -= classBytes;
      return block;
    }
  }
  return allocateAnew(classBytes);
}

device::Buffer BlockCache::allocateAnew(size_t bytes) {
  try {
    return device::Buffer::allocate(stream_, bytes);
  } catch (const OutOfMemoryError&) {
    const std::scoped_lock lock(mutex_);
    if (cachedBytes_ == 0) throw;
    bySize_.clear();
    cachedBytes_ = 0;
  }
  return device::Buffer::allocate(stream_, bytes);
}

void BlockCache::keep(device::Buffer block) noexcept {
  const std::scoped_lock lock(mutex_);
  // Starting afresh costs little, and makes room for the sizes of the queries that run now.
  if (cachedBytes_ + block.size() > mostBytes_) {
    bySize_.clear();
    cachedBytes_ = 0;
  }
  cachedBytes_ += block.size();
  bySize_[block.size()].push_back(std::move(block));
}

}  // namespace kiln
