#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kiln/device/Device.h"
#include "kiln/device/Stream.h"

namespace kiln::device {

struct Allocation;

enum class MemoryKind : uint8_t {
  Device,      ///< A plain allocation on a GPU: slow to make, and the kind that IPC can share.
  Pooled,      ///< From a GPU's stream-ordered pool, in about a microsecond.
  Managed,     ///< Migrates to whichever of the host and the GPUs touches it.
  Pinned,      ///< Locked host memory that GPUs can address, and copy at full speed.
  Registered,  ///< The same, made out of memory that the host already had.
  Host,        ///< Plain host memory, which a GPU's kernels cannot address.
};

/// The kind's name in lower case.
std::string_view toString(MemoryKind kind);

/// Pooled on a GPU; pinned on an integrated one, whose memory is the host's; host on the CPU.
MemoryKind defaultMemoryKind(const Device& device);

struct PointerInfo {
  MemoryKind kind = MemoryKind::Host;  ///< What other libraries registered counts as pinned.
  int gpu = -1;                        ///< The GPU it was allocated for; -1 for plain host memory.
};

/// Classifies any pointer, whoever allocated it. Works without a GPU.
PointerInfo describePointer(const void* pointer);

/// A range of memory, and a share in its ownership. Like `std::span`, a const buffer's bytes can
/// be written. New memory is uninitialised and aligned to 256 bytes. On the CPU every kind is
/// `Host`.
///
/// Freeing waits for no kernel, but for registered and imported memory: what the driver can only
/// free by waiting is kept until the device is idle.
class Buffer {
 public:
  /// Empty, and of no device.
  Buffer() = default;

  /// Memory that any stream may use at once. Pooled memory is freed in the order of the default
  /// stream.
  static Buffer allocate(const Device& device, size_t bytes);
  static Buffer allocate(const Device& device, size_t bytes, MemoryKind kind);

  /// Memory that is allocated and freed in the order of `stream`, without waiting: pooled where
  /// the GPU has pools. Another stream may use it after waiting for this one.
  static Buffer allocate(const Stream& stream, size_t bytes);

  /// Locks the caller's host memory and maps it for the GPUs. `owner` is kept for as long.
  static Buffer registerHost(const Device& device, void* pointer, size_t bytes,
                             std::shared_ptr<void> owner = {});

  /// A view of memory of any kind that something else allocated. `owner` is kept for as long.
  /// @throws InputError  For a GPU: it is on another one, or the driver knows it to be shorter.
  static Buffer view(const Device& device, void* pointer, size_t bytes,
                     std::shared_ptr<void> owner = {});

  /// A part of this buffer, which keeps all of it alive.
  Buffer slice(size_t offset, size_t bytes) const;
  Buffer slice(size_t offset) const;

  size_t size() const { return size_; }
  MemoryKind kind() const;
  const Device& device() const;

  bool hostCanAddress() const;
  /// @throws InputError  The host cannot address it.
  void* hostPointer() const;
  template <typename T>
  std::span<T> hostSpan() const {
    return {static_cast<T*>(hostPointer()), size_ / sizeof(T)};
  }

  bool deviceCanAddress() const;
  /// Where the kernels of `device()` find it, host memory too.
  /// @throws InputError  It is plain host memory and the device is a GPU.
  uint64_t deviceAddress() const;
  /// The same, for a launch through the CUDA runtime.
  template <typename T>
  T* devicePointer() const {
    return reinterpret_cast<T*>(deviceAddress());
  }

  /// These copy on the device's default stream, and wait.
  void write(size_t offset, const void* from, size_t bytes) const;
  void read(size_t offset, void* to, size_t bytes) const;
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  void write(const std::vector<T>& values) const {
    write(0, values.data(), values.size() * sizeof(T));
  }
  template <typename T>
    requires std::is_trivially_copyable_v<T>
  std::vector<T> read() const {
    std::vector<T> values(size_ / sizeof(T));
    read(0, values.data(), values.size() * sizeof(T));
    return values;
  }

  /// For Kiln's own use.
  explicit Buffer(std::shared_ptr<Allocation> allocation);
  const std::shared_ptr<Allocation>& allocation() const { return allocation_; }

 private:
  const Allocation& memory() const;

  std::shared_ptr<Allocation> allocation_;
  size_t offset_ = 0;
  size_t size_ = 0;
};

/// Copies all of `from` to `to`, which is as long, after the work on the default streams of both
/// their devices, and waits. Between GPUs without peer access the data passes through the host.
void copy(const Buffer& to, const Buffer& from);

/// Reads a buffer of any kind like a file. For one thread at a time.
class BufferReader {
 public:
  explicit BufferReader(Buffer buffer) : buffer_(std::move(buffer)) {}

  /// Returns how many bytes it read: fewer than `bytes` only at the end.
  size_t read(void* to, size_t bytes);
  /// The next bytes, fewer at the end, without a copy.
  Buffer readSlice(size_t bytes);

  size_t position() const { return position_; }
  void seek(size_t position);

 private:
  Buffer buffer_;
  size_t position_ = 0;
};

/// Writes a buffer of any kind like a file, gathering small writes into one copy. For one thread
/// at a time.
class BufferWriter {
 public:
  explicit BufferWriter(Buffer buffer) : buffer_(std::move(buffer)) {}
  BufferWriter(const BufferWriter&) = delete;
  BufferWriter& operator=(const BufferWriter&) = delete;
  /// Flushes, and can only log a failure.
  ~BufferWriter();

  /// @throws InputError  It would pass the end; nothing is written.
  void write(const void* from, size_t bytes);
  /// Waits until all that was written is in the buffer.
  void flush();

  size_t position() const { return flushedTo_ + pending_.size(); }
  void seek(size_t position);

 private:
  Buffer buffer_;
  size_t flushedTo_ = 0;
  std::vector<char> pending_;
};

}  // namespace kiln::device
