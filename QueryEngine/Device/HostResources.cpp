#include "QueryEngine/Device/HostResources.h"

#include <charconv>

#include "CudaMgr/Host/Cpu.h"
#include "CudaMgr/State.h"
#include "Shared/Text.h"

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
  if (target == "cpu" || (target == "auto" && device::whyNoGpu())) {
    return device::makeCpu(std::move(pool));
  }
  if (target == "gpu" || target == "auto") return device::Device::gpu(0);
  if (constexpr std::string_view kPrefix = "gpu:"; target.starts_with(kPrefix)) {
    const char* end = target.data() + target.size();
    int index = 0;
    const auto [stop, error] = std::from_chars(target.data() + kPrefix.size(), end, index);
    if (error == std::errc() && stop == end && index >= 0) return device::Device::gpu(index);
  }
  throw InputError(concat("Unknown target '", target, "': use auto, cpu, gpu or gpu:N"));
}

}  // namespace kiln
