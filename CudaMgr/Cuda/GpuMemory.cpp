#include <algorithm>
#include <limits>

#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"

namespace kiln::device {

CUmemoryPool Gpu::pool() {
  if (CUmemoryPool made = pool_) return made;
  const std::scoped_lock lock(mutex_);
  if (CUmemoryPool made = pool_) return made;

  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, info.index};
  CUmemoryPool pool = nullptr;
  driver().memPoolCreate(&pool, &properties).check(label);

  cuuint64_t keepBytes = std::numeric_limits<cuuint64_t>::max();
  Status status = driver().memPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keepBytes);
  if (status.ok()) {
    // Or the driver may make one query wait for another's kernel, to reuse its memory.
    int allow = 0;
    status = driver().memPoolSetAttribute(pool, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES,
                                          &allow);
  }
  if (!status.ok()) driver().memPoolDestroy(pool).warn();
  status.check(label);
  pool_ = pool;
  return pool;
}

void Gpu::allocateWithRetry(size_t bytes, FunctionRef<Status()> allocate) {
  Status status = allocate();
  if (status.code == CUDA_ERROR_OUT_OF_MEMORY) {
    // Frees that are queued or retired count only once the work before them is done.
    driver().ctxSynchronize().check(label);
    trimPool();
    status = allocate();
  }
  if (status.code == CUDA_ERROR_OUT_OF_MEMORY) {
    throw OutOfMemoryError(concat("Out of memory on ", label, ": ", status.call, " needed ",
                                  formatBytes(bytes), ", and the device has ",
                                  formatBytes(freeBytes()), " free"));
  }
  status.check(label);
}

Buffer Gpu::allocate(size_t bytes, MemoryKind kind) {
  const ContextScope scope(context_);
  if (kind == MemoryKind::Pinned) return allocatePinned(bytes);
  if (kind != MemoryKind::Pooled) return allocateOnDevice(bytes, kind);

  requireFeature(*this, info.hasMemoryPools, "memory pools");
  // On an idle stream, since the default one may have a long way to go.
  const Stream idle = makeStream();
  return allocatePooled(bytes, static_cast<CUstream>(idle.nativeHandle()), defaultSlot().handle);
}

Buffer Gpu::allocatePooled(size_t bytes, CUstream allocateOn, CUstream freeOn) {
  auto memory = std::make_shared<Allocation>(handle(), MemoryKind::Pooled, bytes);
  CUdeviceptr address = 0;
  allocateWithRetry(bytes, [&] {
    return driver().memAllocFromPoolAsync(&address, std::max<size_t>(bytes, 1), pool(), allocateOn);
  });
  memory->address = address;
  memory->release = [this, address, freeOn] {
    const ContextScope scope(context_, std::nothrow);
    driver().memFreeAsync(address, freeOn).warn();
  };
  memory->countIn(deviceBytes);
  return Buffer(std::move(memory));
}

Buffer Gpu::allocateOnDevice(size_t bytes, MemoryKind kind) {
  const bool managed = kind == MemoryKind::Managed;
  requireFeature(*this, !managed || info.hasManagedMemory, "managed memory");
  auto memory = std::make_shared<Allocation>(handle(), kind, bytes);
  CUdeviceptr address = 0;
  const size_t length = std::max<size_t>(bytes, 1);
  allocateWithRetry(bytes, [&] {
    return managed ? driver().memAllocManaged(&address, length, CU_MEM_ATTACH_GLOBAL)
                   : driver().memAlloc(&address, length);
  });
  memory->address = address;
  if (managed) memory->host = toPointer(address);
  memory->release = [this, address] { retire([address] { driver().memFree(address).warn(); }); };
  memory->countIn(deviceBytes);
  return Buffer(std::move(memory));
}

Buffer Gpu::allocatePinned(size_t bytes) {
  auto memory = std::make_shared<Allocation>(handle(), MemoryKind::Pinned, bytes);
  void* host = nullptr;
  allocateWithRetry(bytes, [&] {
    return driver().memHostAlloc(&host, std::max<size_t>(bytes, 1),
                                 CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
  });
  memory->host = host;
  memory->release = [this, host] { retire([host] { driver().memFreeHost(host).warn(); }); };
  CUdeviceptr address = 0;
  driver().memHostGetDevicePointer(&address, host, 0).check(label);
  memory->address = address;
  memory->countIn(hostBytes);
  return Buffer(std::move(memory));
}

uint64_t Gpu::freeBytes() {
  const ContextScope scope(context_);
  size_t free = 0;
  size_t total = 0;
  driver().memGetInfo(&free, &total).check(label);
  if (pool_ == nullptr) return free;
  cuuint64_t reserved = 0;
  cuuint64_t used = 0;
  driver().memPoolGetAttribute(pool_, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &reserved).check(label);
  driver().memPoolGetAttribute(pool_, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used).check(label);
  return free + reserved - std::min(reserved, used);
}

void Gpu::trimPool() {
  const ContextScope scope(context_);
  releaseRetiredIfIdle();
  if (pool_ != nullptr) driver().memPoolTrimTo(pool_, 0).check(label);
}

}  // namespace kiln::device
