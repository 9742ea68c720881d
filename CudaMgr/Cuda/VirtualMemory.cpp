#include "kiln/device/VirtualMemory.h"

#include <algorithm>
#include <numeric>

#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Log.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

Gpu& virtualGpuOf(const Device& device) {
  Gpu& gpu = gpuOf(device, "virtual memory management");
  requireFeature(gpu, gpu.info.hasVirtualMemory, "virtual memory management");
  return gpu;
}

CUmemAllocationProp memoryOn(const Gpu& gpu) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, gpu.info.index};
  return properties;
}

void requireReach(std::span<const Device> users, std::span<const Device> owners) {
  for (const Device& user : users) {
    for (const Device& owner : owners) {
      if (canAccessPeer(user.info().index, owner.info().index)) continue;
      throw UnsupportedError(concat(user.label(), " cannot address the memory of ", owner.label()));
    }
  }
}

}  // namespace

/// Reserved addresses, and the memory that is mapped from their start on.
class VirtualRange {
 public:
  /// The first of `users` reserves the addresses.
  VirtualRange(std::vector<Device> users, size_t bytes, size_t granularity)
      : granularity(granularity),
        users_(std::move(users)),
        home_(virtualGpuOf(users_.front())),
        reservedBytes_(roundUp(std::max<size_t>(bytes, 1), granularity)) {
    for (const Device& user : users_) {
      access_.push_back(
          {{CU_MEM_LOCATION_TYPE_DEVICE, user.info().index}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE});
    }
    const ContextScope scope(home_.context());
    driver().memAddressReserve(&start_, reservedBytes_, granularity, 0, 0).check(home_.label);
  }
  VirtualRange(const VirtualRange&) = delete;
  VirtualRange& operator=(const VirtualRange&) = delete;

  ~VirtualRange() {
    for (const Device& user : std::span(users_).subspan(1)) {
      const ContextScope scope(static_cast<CUcontext>(user.nativeContext()), std::nothrow);
      driver().ctxSynchronize().warn();
    }
    std::vector<size_t> lengths;
    for (const Piece& piece : pieces_) {
      piece.owner.state()->deviceBytes.subtract(piece.bytes);
      lengths.push_back(piece.bytes);
    }
    home_.retire([start = start_, reserved = reservedBytes_, lengths = std::move(lengths)] {
      // Unlike a free, an unmap does not wait for streams that are not Kiln's.
      driver().ctxSynchronize().warn();
      for (CUdeviceptr next = start; const size_t bytes : lengths) {
        driver().memUnmap(next, bytes).warn();
        next += bytes;
      }
      driver().memAddressFree(start, reserved).warn();
    });
  }

  size_t mappedBytes() const { return mappedBytes_; }

  /// Maps `bytes` more, a multiple of the granularity, from the memory of `owner`.
  void extend(const Device& owner, size_t bytes) {
    Gpu& gpu = virtualGpuOf(owner);
    const ContextScope scope(gpu.context());
    const CUmemAllocationProp properties = memoryOn(gpu);
    CUmemGenericAllocationHandle memory = 0;
    gpu.allocateWithRetry(bytes,
                          [&] { return driver().memCreate(&memory, bytes, &properties, 0); });

    const CUdeviceptr address = start_ + mappedBytes_;
    const Status mapped = driver().memMap(address, bytes, 0, memory, 0);
    driver().memRelease(memory).warn();  // From here on the mapping owns it.
    mapped.check(gpu.label);
    const Status allowed = driver().memSetAccess(address, bytes, access_.data(), access_.size());
    if (!allowed.ok()) driver().memUnmap(address, bytes).warn();
    allowed.check(gpu.label);

    pieces_.push_back({owner, bytes});
    mappedBytes_ += bytes;
    gpu.deviceBytes.add(bytes);
  }

  static Buffer toBuffer(const std::shared_ptr<VirtualRange>& range, size_t bytes) {
    auto memory = std::make_shared<Allocation>(range->users_.front(), MemoryKind::Device, bytes,
                                               Allocation::Origin::Virtual);
    memory->address = range->start_;
    memory->owner = range;
    return Buffer(std::move(memory));
  }

  const size_t granularity;

 private:
  struct Piece {
    Device owner;
    size_t bytes;
  };

  std::vector<Device> users_;
  Gpu& home_;
  std::vector<CUmemAccessDesc> access_;
  CUdeviceptr start_ = 0;
  size_t reservedBytes_;
  size_t mappedBytes_ = 0;
  std::vector<Piece> pieces_;
};

std::vector<Device> stripePeers(const Device& device) {
  std::vector<Device> group{virtualGpuOf(device).handle()};
  for (const DeviceInfo& other : listGpus()) {
    const auto isPeer = [&other](const Device& member) {
      const int index = member.info().index;
      return index != other.index && canAccessPeer(index, other.index) &&
             canAccessPeer(other.index, index);
    };
    if (!other.hasVirtualMemory || !std::ranges::all_of(group, isPeer)) continue;
    try {
      group.push_back(Device::gpu(other.index));
    } catch (const DeviceError& error) {
      logWarning(error.what());
    }
  }
  return group;
}

size_t stripeGranularity(std::span<const Device> devices) {
  if (devices.empty()) throw InputError("A striped range needs at least one device");
  size_t common = 1;
  for (const Device& device : devices) {
    const Gpu& gpu = virtualGpuOf(device);
    const ContextScope scope(gpu.context());
    const CUmemAllocationProp properties = memoryOn(gpu);
    size_t own = 0;
    driver()
        .memGetAllocationGranularity(&own, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM)
        .check(gpu.label);
    common = std::lcm(common, own);
  }
  return common;
}

Buffer allocateStriped(std::span<const Device> owners, size_t bytes, const StripeOptions& options) {
  checkSize(bytes);
  checkSize(options.stripeBytes);
  const std::span<const Device> users = options.mappedFor.empty() ? owners : options.mappedFor;
  const size_t granularity = std::lcm(stripeGranularity(owners), stripeGranularity(users));
  requireReach(users, owners);

  const size_t total = roundUp(bytes, granularity);
  const size_t asked =
      options.stripeBytes != 0 ? options.stripeBytes : divideUp(bytes, owners.size());
  const size_t stripe = roundUp(asked, granularity);
  const auto range =
      std::make_shared<VirtualRange>(std::vector(users.begin(), users.end()), bytes, granularity);
  for (size_t i = 0; range->mappedBytes() < total; ++i) {
    range->extend(owners[i % owners.size()], std::min(stripe, total - range->mappedBytes()));
  }
  return VirtualRange::toBuffer(range, bytes);
}

GrowableBuffer::GrowableBuffer(const Device& device, size_t maxBytes) {
  checkSize(maxBytes);
  const std::vector<Device> users{device};
  range_ = std::make_shared<VirtualRange>(users, maxBytes, stripeGranularity(users));
  whole_ = VirtualRange::toBuffer(range_, maxBytes);
}

void GrowableBuffer::grow(size_t bytes) {
  if (bytes > whole_.size()) {
    throw InputError(concat("A size of ", bytes, " bytes is out of range: the buffer can grow to ",
                            whole_.size()));
  }
  if (bytes > range_->mappedBytes()) {
    range_->extend(whole_.device(), roundUp(bytes - range_->mappedBytes(), range_->granularity));
  }
  size_ = std::max(size_, bytes);
}

}  // namespace kiln::device
