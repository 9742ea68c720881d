#include <iterator>
#include <map>

#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

/// The ranges that Kiln registered: the driver does not tell them from pinned ones.
class RegisteredRanges {
 public:
  static RegisteredRanges& instance() {
    static auto* const ranges = new RegisteredRanges;
    return *ranges;
  }

  void add(uint64_t start, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    startByEnd_[start + bytes] = start;
  }
  void remove(uint64_t start, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    startByEnd_.erase(start + bytes);
  }
  bool contains(uint64_t address) {
    const std::scoped_lock lock(mutex_);
    const auto range = startByEnd_.upper_bound(address);
    return range != startByEnd_.end() && range->second <= address;
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, uint64_t> startByEnd_;
};

struct Located {
  PointerInfo info;
  uint64_t bytesToEnd = kLargestBytes;
};

Located locate(const void* pointer) {
  if (whyNoGpu()) return {};
  unsigned type = 0;
  unsigned managed = 0;
  int gpu = -1;
  CUmemoryPool pool = nullptr;
  CUdeviceptr start = 0;
  size_t bytes = 0;
  CUpointer_attribute asked[] = {
      CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,   CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
      CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  void* answers[] = {&type, &managed, &gpu, static_cast<void*>(&pool), &start, &bytes};
  const uint64_t address = toAddress(pointer);
  driver().pointerGetAttributes(std::size(asked), asked, answers, address).check();
  if (type == 0) return {};

  Located found{{pool != nullptr ? MemoryKind::Pooled : MemoryKind::Device, gpu}};
  if (managed != 0) {
    found.info.kind = MemoryKind::Managed;
  } else if (type == CU_MEMORYTYPE_HOST) {
    const bool registered = RegisteredRanges::instance().contains(address);
    found.info.kind = registered ? MemoryKind::Registered : MemoryKind::Pinned;
  }
  if (address - start < bytes) found.bytesToEnd = start + bytes - address;
  return found;
}

uint64_t deviceAddressOfHost(const Gpu& gpu, void* pointer) {
  const ContextScope scope(gpu.context());
  CUdeviceptr address = 0;
  driver().memHostGetDevicePointer(&address, pointer, 0).check(gpu.label);
  return address;
}

std::shared_ptr<Allocation> wrap(const Device& device, MemoryKind kind, void* pointer, size_t bytes,
                                 std::shared_ptr<void> owner) {
  checkSize(bytes);
  if (pointer == nullptr) throw InputError("Cannot make a buffer of a null pointer");
  auto memory = std::make_shared<Allocation>(device, kind, bytes, Allocation::Origin::Foreign);
  memory->owner = std::move(owner);
  if (kind != MemoryKind::Device && kind != MemoryKind::Pooled) memory->host = pointer;
  if (kind != MemoryKind::Host || !isGpu(device)) memory->address = toAddress(pointer);
  return memory;
}

}  // namespace

PointerInfo describePointer(const void* pointer) { return locate(pointer).info; }

Buffer Buffer::view(const Device& device, void* pointer, size_t bytes,
                    std::shared_ptr<void> owner) {
  // A view for the CPU must not start the driver.
  const Located found = isGpu(device) && pointer != nullptr ? locate(pointer) : Located();
  const MemoryKind kind = found.info.kind;
  auto memory = wrap(device, kind, pointer, bytes, std::move(owner));
  if (bytes > found.bytesToEnd) {
    throw InputError(concat("A view of ", bytes,
                            " bytes is out of range: the allocation ends after ",
                            found.bytesToEnd));
  }
  if (memory->host == nullptr && found.info.gpu != device.info().index) {
    throw InputError(concat("The memory is on GPU ", found.info.gpu, ", not on ", device.label()));
  }
  if (kind == MemoryKind::Pinned || kind == MemoryKind::Registered) {
    memory->address = deviceAddressOfHost(gpuOf(device, "pinned memory"), pointer);
  }
  return Buffer(std::move(memory));
}

Buffer Buffer::registerHost(const Device& device, void* pointer, size_t bytes,
                            std::shared_ptr<void> owner) {
  if (bytes == 0) throw InputError("Cannot register 0 bytes");
  if (!isGpu(device)) return view(device, pointer, bytes, std::move(owner));
  const Gpu& gpu = gpuOf(device, "registered memory");
  requireFeature(gpu, gpu.info.hasHostRegistration, "registration of host memory");
  auto memory = wrap(device, MemoryKind::Registered, pointer, bytes, std::move(owner));

  const ContextScope scope(gpu.context());
  const Status status = driver().memHostRegister(
      pointer, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
  if (status.code == CUDA_ERROR_INVALID_VALUE) {
    throw InputError(concat(status.describe(gpu.label), ". The ", bytes,
                            " bytes must be plain, writable host memory."));
  }
  status.check(gpu.label);
  // Not retired: the caller may free the memory as soon as the buffer is gone.
  memory->release = [&gpu, pointer, bytes] {
    RegisteredRanges::instance().remove(toAddress(pointer), bytes);
    const ContextScope releasing(gpu.context(), std::nothrow);
    driver().ctxSynchronize().warn();
    driver().memHostUnregister(pointer).warn();
  };
  RegisteredRanges::instance().add(toAddress(pointer), bytes);
  memory->address = deviceAddressOfHost(gpu, pointer);
  return Buffer(std::move(memory));
}

}  // namespace kiln::device
