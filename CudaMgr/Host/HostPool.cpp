#include "CudaMgr/Host/HostPool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln::device {
namespace {

constexpr size_t kHugePageBytes = 2 * kMiB;
/// Asking the kernel what is free costs about as much as faulting in a tenth of this.
constexpr size_t kPressureCheckBytes = 8 * kMiB;

size_t classOf(size_t bytes) {
  return sizeClass(bytes, bytes >= kHugePageBytes ? kHugePageBytes : HostPool::kAlignment);
}

void* obtain(size_t classBytes) {
  if (classBytes < kHugePageBytes) return std::aligned_alloc(HostPool::kAlignment, classBytes);
  void* mapped = mmap(nullptr, classBytes + kHugePageBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<uintptr_t>(mapped);
  const size_t lead = roundUp(address, kHugePageBytes) - address;
  char* start = static_cast<char*>(mapped) + lead;
  if (lead != 0) munmap(mapped, lead);
  munmap(start + classBytes, kHugePageBytes - lead);
  madvise(start, classBytes, MADV_HUGEPAGE);  // Only a hint.
  return start;
}

void giveBack(void* start, size_t classBytes) {
  if (classBytes < kHugePageBytes) {
    std::free(start);
  } else {
    munmap(start, classBytes);
  }
}

}  // namespace

HostMemory queryHostMemory() {
  const uint64_t physical = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * pageBytes();
  const auto availableKiB = readNumber("/proc/meminfo", "MemAvailable:");
  static const auto* const kGroup = new Cgroup;
  return kGroup->within({physical, availableKiB ? *availableKiB * 1024 : physical});
}

HostPool::HostPool() : machineBytes_(queryHostMemory().totalBytes) {}

HostPool& HostPool::instance() {
  static auto* const pool = new HostPool;
  return *pool;
}

void* HostPool::allocate(size_t bytes) {
  if (bytes <= machineBytes_) {
    const size_t classBytes = classOf(bytes);
    if (void* block = takeCached(classBytes)) return block;
    if (classBytes >= kPressureCheckBytes) relievePressure(classBytes);
    if (void* block = obtain(classBytes)) return block;
    trimTo(0);
    if (void* block = obtain(classBytes)) return block;
  }
  throw OutOfMemoryError(concat("Out of memory: ", formatBytes(bytes), " of host memory needed, ",
                                formatBytes(queryHostMemory().availableBytes), " available"));
}

void HostPool::release(void* block, size_t bytes) noexcept {
  const size_t classBytes = classOf(bytes);
  try {
    ByAge entry{{block, classBytes}};
    const std::scoped_lock lock(mutex_);
    byClass_[classBytes].push_back(entry.begin());
    byAge_.splice(byAge_.end(), entry);
    cachedBytes_ += classBytes;
  } catch (const std::bad_alloc&) {
    giveBack(block, classBytes);
  }
  trimTo(machineBytes_ / 4);
}

void HostPool::trimTo(uint64_t bytes) noexcept {
  ByAge evicted;
  {
    const std::scoped_lock lock(mutex_);
    while (cachedBytes_ > bytes) {
      auto& sameSize = byClass_.find(byAge_.front().bytes)->second;
      sameSize.erase(sameSize.begin());
      cachedBytes_ -= byAge_.front().bytes;
      evicted.splice(evicted.end(), byAge_, byAge_.begin());
    }
  }
  for (const Block& block : evicted) giveBack(block.start, block.bytes);
}

uint64_t HostPool::cachedBytes() const {
  const std::scoped_lock lock(mutex_);
  return cachedBytes_;
}

void* HostPool::takeCached(size_t classBytes) {
  const std::scoped_lock lock(mutex_);
  const auto found = byClass_.find(classBytes);
  if (found == byClass_.end() || found->second.empty()) return nullptr;
  // The newest is the likeliest to be in the processor's caches.
  const ByAge::iterator entry = found->second.back();
  found->second.pop_back();
  void* start = entry->start;
  byAge_.erase(entry);
  cachedBytes_ -= classBytes;
  return start;
}

void HostPool::relievePressure(size_t neededBytes) {
  const uint64_t cached = cachedBytes();
  if (cached == 0) return;
  const uint64_t wanted = neededBytes + machineBytes_ / 8;
  const uint64_t available = queryHostMemory().availableBytes;
  if (available < wanted) trimTo(cached - std::min(cached, wanted - available));
}

}  // namespace kiln::device
