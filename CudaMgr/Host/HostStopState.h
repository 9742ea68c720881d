#pragma once

#include <atomic>
#include <cstdint>

namespace kiln::device {

/// The watchdog and the interrupter of a kernel on the CPU.
struct HostStopState {
  std::atomic<uint64_t> budgetNs{0};
  std::atomic<int64_t> firstPollNs{0};
  /// 0 or 1. A kernel from IR reads these two itself, as integers of any width.
  std::atomic<uint64_t> aborted{0};
  std::atomic<uint64_t> interrupted{0};

  /// Sets `aborted` once the budget has passed since the first call.
  void spendBudget();
};

}  // namespace kiln::device
