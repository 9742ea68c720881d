#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "kiln/device/Device.h"

namespace kiln::device {

class Buffer;
class EventState;
class StreamState;

/// A point in a stream's work; see `Stream::record`.
class Event {
 public:
  /// Whether the work before it is done. Never waits.
  bool ready() const;
  void synchronize() const;

  /// The time from `start`, an event of the same device, by that device's clock. Waits for both.
  double millisecondsSince(const Event& start) const;

  /// The `CUevent`, or null on the CPU.
  void* nativeHandle() const;

  /// For Kiln's own use.
  explicit Event(std::shared_ptr<EventState> state) : state_(std::move(state)) {}
  const std::shared_ptr<EventState>& state() const { return state_; }

 private:
  std::shared_ptr<EventState> state_;
};

/// Work that one device does in order, and apart from its other streams. Calls return before their
/// work is done unless they say otherwise. On the CPU a stream is a thread.
///
/// Ownership: a buffer of the stream's own device may be dropped while queued work uses it, unless
/// it was pooled on another stream. Keep all other memory alive until the work is done.
class Stream {
 public:
  /// Takes a non-blocking stream from the device's pool. Dropping the last handle waits for its
  /// work.
  explicit Stream(const Device& device);

  /// Wraps the caller's `CUstream`, which must outlive the result and the buffers pooled on it.
  static Stream borrow(const Device& device, void* stream);

  const Device& device() const;

  /// Copies all of `from` to `to`, which is as long and does not overlap it. They may be of any
  /// kinds, and on other GPUs. A GPU's copy to or from plain host memory may wait.
  void copy(const Buffer& to, const Buffer& from) const;
  void fill(const Buffer& to, uint8_t byte) const;

  /// Writes `to.size()` bytes. `from` may be reused as soon as this returns.
  void upload(const Buffer& to, const void* from) const;
  /// Reads `from.size()` bytes. Waits for them, and so for all earlier work.
  void download(void* to, const Buffer& from) const;

  /// Runs `task` on the host, in its turn; later work waits for it. On a GPU's stream neither it
  /// nor its destructor may use a GPU. What it throws comes out of `synchronize`.
  void enqueue(std::function<void()> task) const;

  /// Marks the work queued so far, with an event from the device's pool.
  [[nodiscard]] Event record() const;

  /// Makes later work wait for an event, or for what is queued now on a stream, of any device.
  void wait(const Event& event) const;
  void wait(const Stream& other) const { wait(other.record()); }

  /// The same for the caller's `CUevent`.
  void waitForNative(void* event) const;

  /// Whether all work is done. Never waits.
  bool idle() const;
  void synchronize() const;

  /// The `CUstream`, or null on the CPU.
  void* nativeHandle() const;

  /// For Kiln's own use.
  explicit Stream(std::shared_ptr<StreamState> state) : state_(std::move(state)) {}
  StreamState& state() const { return *state_; }

 private:
  std::shared_ptr<StreamState> state_;
};

/// Times a stream's work by its device's clock. For one thread at a time.
class DeviceClock {
 public:
  explicit DeviceClock(Stream stream) : stream_(std::move(stream)) {}

  void start();
  /// Waits for the work queued since `start`, and returns its time in milliseconds, to a fraction
  /// of a microsecond.
  double stop();

 private:
  Stream stream_;
  std::optional<Event> start_;
};

}  // namespace kiln::device
