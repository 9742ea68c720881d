#include "QueryEngine/Device/HostResources.h"

#include "CudaMgr/Host/Cpu.h"
#include "CudaMgr/State.h"

namespace kiln {

std::shared_ptr<void> HostResources::allocatePadded(const device::Stream& on, size_t bytes) const {
  constexpr size_t kAlignment = 256;
  const size_t padded = bytes + DeviceMemory::kPaddingBytes;
  if (!allocator) {
    const device::Buffer buffer = on.state().allocate(padded);
    return {buffer.allocation(), device::toPointer(buffer.deviceAddress())};
  }

  const device::DeviceScope scope(on.device());
  void* pointer = nullptr;
  try {
    pointer = allocator->allocate(padded, on.nativeHandle());
  } catch (const std::bad_alloc&) {
    pointer = nullptr;
  }
  if (pointer == nullptr) {
    throw OutOfMemoryError(
        concat("The host's allocator has no ", formatBytes(padded), " on ", on.device().label()));
  }
  std::shared_ptr<void> memory(pointer, [source = allocator, on, padded](void* block) {
    const device::DeviceScope inContext(on.device());
    source->deallocate(block, padded, on.nativeHandle());
  });
  if (device::toAddress(pointer) % kAlignment != 0) {
    throw InputError("The host's allocator gave memory that is not aligned to 256 bytes");
  }
  return memory;
}

device::Device findTarget(const std::string& target, std::shared_ptr<ThreadPool> pool) {
  if (target == "cpu") return device::makeCpu(std::move(pool));
  const device::Device found = device::Device::forTarget(target, 1);
  return device::isGpu(found) ? found : device::makeCpu(std::move(pool));
}

}  // namespace kiln
