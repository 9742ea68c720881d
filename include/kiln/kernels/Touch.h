#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "kiln/device/Buffer.h"

namespace kiln::device {

struct TouchOptions {
  size_t pageBytes = 4096;  ///< A power of two, from 4 on.
  /// Whether to write each page as well, with an atomic operation that changes no byte. A GPU's
  /// may undo a write that the host makes to the same word of host memory at the same moment.
  bool write = true;
  std::chrono::microseconds pause{100};  ///< Between launches in the background.
};

/// Has the kernels of a buffer's device access each of its pages, which maps them, and draws
/// managed memory to that device. For one thread at a time.
class PageToucher {
 public:
  /// @throws InputError  The device cannot address the buffer.
  explicit PageToucher(const Buffer& buffer, TouchOptions options = {});
  PageToucher(PageToucher&&) noexcept;
  PageToucher& operator=(PageToucher&&) noexcept;
  /// Stops, and waits for queued work.
  ~PageToucher();

  /// Queues one pass on a stream of the buffer's device.
  void touch(const Stream& stream);

  /// Makes passes until `stop`, from a thread and a stream of its own. Launches are short, and one
  /// is queued at a time, so other work on the device gets its turn.
  void start();
  /// The passes that are complete since `start`.
  uint64_t passes() const;
  /// Rethrows what made the thread fail.
  void stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::device
