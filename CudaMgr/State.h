#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "Shared/StopToken.h"
#include "Shared/ThreadPool.h"
#include "kiln/device/Buffer.h"

// What the public handles point at. Host/ and Cuda/ implement it.

namespace kiln::device {

class ByteCounter {
 public:
  void add(uint64_t bytes) {
    const uint64_t now = current_ += bytes;
    for (uint64_t peak = peak_; peak < now && !peak_.compare_exchange_weak(peak, now);) {
    }
  }
  void subtract(uint64_t bytes) { current_ -= bytes; }
  uint64_t current() const { return current_; }
  uint64_t peak() const { return peak_; }

 private:
  std::atomic<uint64_t> current_{0};
  std::atomic<uint64_t> peak_{0};
};

class DeviceState : public std::enable_shared_from_this<DeviceState> {
 public:
  DeviceState(DeviceInfo info, std::string label)
      : info(std::move(info)), label(std::move(label)) {}
  virtual ~DeviceState() = default;

  Device handle() { return Device(shared_from_this()); }

  virtual Stream makeStream() = 0;
  virtual Stream defaultStream() = 0;
  /// `kind` is neither host nor registered memory, which need no allocator of the device.
  virtual Buffer allocate(size_t bytes, MemoryKind kind) = 0;
  virtual uint64_t freeBytes() = 0;
  virtual void trimPool() = 0;
  virtual void synchronize() = 0;

  const DeviceInfo info;
  const std::string label;
  ByteCounter deviceBytes;
  ByteCounter hostBytes;
};

/// The memory behind a buffer and its slices.
struct Allocation {
  enum class Origin : uint8_t { Allocated, Foreign, Virtual, Imported };

  Allocation(Device device, MemoryKind kind, size_t bytes, Origin origin = Origin::Allocated)
      : device(std::move(device)), kind(kind), origin(origin), bytes(bytes) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  /// Adds `bytes` to `total` for as long as this lives.
  void countIn(ByteCounter& total);

  const Device device;
  const MemoryKind kind;
  const Origin origin;
  const size_t bytes;
  uint64_t address = 0;  ///< For the device; 0 if it cannot address it.
  void* host = nullptr;
  std::shared_ptr<void> owner;    ///< Dropped after `release` has run.
  std::function<void()> release;  ///< Does not throw.

 private:
  ByteCounter* counter_ = nullptr;
};

/// Plain host memory from the pool, counted against `device`.
Buffer allocatePlainHost(const Device& device, size_t bytes);

/// The address by which copies name a buffer: the host's, where it has one.
uint64_t copyAddress(const Buffer& buffer);

inline void* toPointer(uint64_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}
inline uint64_t toAddress(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

inline bool isGpu(const Device& device) { return device.info().kind == DeviceKind::Gpu; }

class EventState {
 public:
  virtual ~EventState() = default;
  virtual bool ready() = 0;
  virtual void synchronize() = 0;
  virtual double millisecondsSince(EventState& start) = 0;
  virtual void* nativeHandle() = 0;
};

/// What may speed up or stop a large copy between the host and a GPU.
struct TransferHelp {
  ThreadPool* threads = nullptr;  ///< By default the process's own.
  const StopToken* stop = nullptr;
};

/// Writes the `bytes` from `offset` on of what is to be uploaded. Several threads call it at once.
using MakeBytes = FunctionRef<void(char* to, size_t offset, size_t bytes)>;

/// Bytes of a device that the host is to read.
struct Extent {
  static constexpr size_t kMostBytes = size_t{2} << 20;  ///< Of all that are viewed together.

  uint64_t address = 0;
  size_t bytes = 0;
  const std::byte* host = nullptr;  ///< Where they are while they are viewed.
};

/// `Stream`'s operations. Those on bare addresses check nothing and keep nothing alive.
class StreamState {
 public:
  explicit StreamState(Device device) : device(std::move(device)) {}
  virtual ~StreamState() = default;

  virtual Buffer allocate(size_t bytes) = 0;

  virtual void copy(uint64_t to, uint64_t from, size_t bytes) = 0;
  virtual void fill(uint64_t to, uint8_t byte, size_t bytes) = 0;
  virtual void upload(uint64_t to, const void* from, size_t bytes, TransferHelp help) = 0;
  /// Saves the copy to pinned memory. No kernel may be queued before it.
  virtual void uploadMade(uint64_t to, size_t bytes, MakeBytes make, TransferHelp /*help*/) {
    synchronize();
    make(static_cast<char*>(toPointer(to)), 0, bytes);
  }
  virtual void download(void* to, uint64_t from, size_t bytes, TransferHelp help) = 0;
  /// Saves the copy from pinned memory. No kernel may be queued before it. Several threads may
  /// call it at once, and one reads while the bytes of the others arrive.
  virtual void view(std::span<Extent> extents, FunctionRef<void()> read) {
    for (Extent& extent : extents) extent.host = static_cast<std::byte*>(toPointer(extent.address));
    read();
  }

  virtual void copyBuffer(const Buffer& to, const Buffer& from) = 0;
  virtual void fillBuffer(const Buffer& to, uint8_t byte) = 0;
  virtual void uploadBuffer(const Buffer& to, const void* from) = 0;
  virtual void downloadBuffer(void* to, const Buffer& from) = 0;

  virtual void enqueue(std::function<void()> task) = 0;
  virtual Event record() = 0;
  virtual void wait(const Event& event) = 0;
  virtual bool idle() = 0;
  virtual void synchronize() = 0;
  virtual void* nativeHandle() = 0;

  const Device device;
};

}  // namespace kiln::device
