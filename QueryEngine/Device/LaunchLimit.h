#pragma once

#include "QueryEngine/Device/Device.h"
#include "kiln/device/DeviceKernel.h"

// On a GPU that drives a display, the driver ends a kernel after 2 seconds or more, and with it all
// use of CUDA in the process. These keep generated kernels below that, and do nothing elsewhere.

namespace kiln {

/// A kernel was stopped ahead of the display's watchdog. The GPU is still usable.
class LongKernelError : public ExecutionError {
 public:
  using ExecutionError::ExecutionError;
};

/// Calls `launch`, which queues a kernel that polls `control`, and on such a GPU waits for it.
/// @throws LongKernelError
void launchWithinLimit(const device::Stream& stream, const device::KernelControl& control,
                       FunctionRef<void()> launch);

/// Sizes the launches of one kernel by the time that those before took.
class TimedRows {
 public:
  /// @param alignment  Divides `firstRows`, and every size that this gives.
  TimedRows(const ComputeDevice& device, uint64_t firstRows, uint64_t alignment);

  uint64_t atMost(uint64_t rows) const { return rows < rows_ ? rows : rows_; }
  /// Calls `launch`, which takes that many rows.
  void time(uint64_t rows, FunctionRef<void()> launch);

 private:
  static constexpr uint64_t kUnlimited = UINT64_MAX;

  uint64_t rows_;
  uint64_t alignment_;
};

}  // namespace kiln
