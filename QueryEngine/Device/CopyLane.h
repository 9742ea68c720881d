#pragma once

#include "QueryEngine/Device/Device.h"
#include "kiln/device/Stream.h"

namespace kiln {

/// Copies from the host that run beside a queue's kernels. They start after what is queued now, and
/// the destructor waits for them.
class CopyLane {
 public:
  CopyLane(ComputeDevice& device, Queue& queue);

  /// Copies `bytes` from `offset` in `host`.
  /// @param mapped  Where the device finds `host`; 0 if nowhere, which makes the copy wait.
  void copy(uint64_t to, const std::shared_ptr<void>& host, uint64_t mapped, uint64_t offset,
            size_t bytes);

  /// Makes the queue's later work wait for the copies so far.
  void handOver();

 private:
  ThreadPool& threads_;
  const device::Stream& kernels_;
  device::Stream copies_;
};

}  // namespace kiln
