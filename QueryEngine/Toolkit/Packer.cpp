#include <cstring>

#include "CudaMgr/Host/Cpu.h"
#include "QueryEngine/Toolkit/LayoutKernels.h"
#include "QueryEngine/Toolkit/Lifetimes.h"
#include "Shared/Text.h"

namespace kiln::device {

class Packer::State {
 public:
  State(Device device, MemoryLayout layout, const PackerOptions& options)
      : device_(std::move(device)),
        layout_(std::move(layout)),
        copiesPlainly_(layout_.usesPlainCopies(options)) {
    if (const auto why = layout_.whyUnsupported()) throw UnsupportedError(*why);
  }

  void move(PackDirection direction, const Stream& stream, const Buffer& packed,
            const Buffer& scattered) {
    requireStreamOf(device_, stream);
    checkBuffers(packed, scattered);
    if (packed.size() == 0) return;
    const std::scoped_lock lock(mutex_);
    if (copiesPlainly_) {
      copyPieces(direction, stream, packed, scattered);
      pending_.hold(stream, {packed, scattered});
      return;
    }

    const Device worker =
        scattered.kind() == MemoryKind::Host && isGpu(device_) ? Device::cpu() : device_;
    const uint64_t scatteredAddress = requireAddress(worker, scattered);
    const bool staged = reachableAddress(worker, packed) == 0;
    if (staged && !isGpu(device_)) requireAddress(device_, packed);
    const Buffer near = staged ? staging(stream) : packed;
    LayoutKernels::Launch launch =
        kernels_.try_emplace(worker.state().get(), worker, layout_)
            .first->second.prepare(direction, requireAddress(worker, near), scatteredAddress);

    if (staged && direction == PackDirection::Unpack) copyInOrder(stream, near, packed);
    if (worker == device_) {
      launch(stream);
    } else {
      stream.enqueue([launch = std::move(launch), worker] { launch(makeImmediateStream(worker)); });
    }
    if (staged && direction == PackDirection::Pack) copyInOrder(stream, packed, near);
    const Event end = pending_.hold(stream, {packed, scattered});
    if (staged) stagingFree_ = end;
  }

 private:
  void checkBuffers(const Buffer& packed, const Buffer& scattered) const {
    if (packed.size() != layout_.packedBytes()) {
      throw InputError(concat("The layout packs into ", layout_.packedBytes(),
                              " bytes, but the packed buffer has ", packed.size()));
    }
    if (scattered.size() < layout_.extentBytes()) {
      throw InputError(concat("The layout spans ", layout_.extentBytes(),
                              " bytes, but the scattered buffer has ", scattered.size()));
    }
    if (packed.size() == 0) return;
    const uint64_t first = copyAddress(packed);
    const uint64_t second = copyAddress(scattered);
    if (first < second + layout_.extentBytes() && second < first + packed.size()) {
      throw InputError("The packed and the scattered buffer overlap");
    }
  }

  void copyPieces(PackDirection direction, const Stream& stream, const Buffer& packed,
                  const Buffer& scattered) const {
    size_t position = 0;
    layout_.node().forEachPiece([&](size_t offset, size_t bytes) {
      const Buffer here = packed.slice(position, bytes);
      const Buffer there = scattered.slice(offset, bytes);
      direction == PackDirection::Pack ? stream.copy(here, there) : stream.copy(there, here);
      position += bytes;
    });
  }

  /// Packed memory that the CPU and every GPU can address. `stream` waits for its last user.
  Buffer staging(const Stream& stream) {
    if (staging_.size() == 0) {
      staging_ = Buffer::allocate(device_, layout_.packedBytes(), MemoryKind::Pinned);
    }
    if (stagingFree_) stream.wait(*stagingFree_);
    return staging_;
  }

  /// `Stream::copy` would wait for plain host memory.
  static void copyInOrder(const Stream& stream, const Buffer& to, const Buffer& from) {
    if (to.kind() != MemoryKind::Host && from.kind() != MemoryKind::Host) {
      stream.copy(to, from);
      return;
    }
    stream.enqueue([target = to.hostPointer(), source = from.hostPointer(), bytes = to.size()] {
      std::memcpy(target, source, bytes);
    });
  }

  const Device device_;
  const MemoryLayout layout_;
  const bool copiesPlainly_;
  std::mutex mutex_;
  std::map<const DeviceState*, LayoutKernels> kernels_;
  Buffer staging_;
  std::optional<Event> stagingFree_;
  PendingWork pending_;
};

Packer::Packer(const Device& device, MemoryLayout layout, PackerOptions options)
    : state_(std::make_unique<State>(device, std::move(layout), options)) {}
Packer::Packer(Packer&&) noexcept = default;
Packer& Packer::operator=(Packer&&) noexcept = default;
Packer::~Packer() = default;

void Packer::pack(const Stream& stream, const Buffer& packed, const Buffer& scattered) const {
  state_->move(PackDirection::Pack, stream, packed, scattered);
}

void Packer::unpack(const Stream& stream, const Buffer& scattered, const Buffer& packed) const {
  state_->move(PackDirection::Unpack, stream, packed, scattered);
}

}  // namespace kiln::device
