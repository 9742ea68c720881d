#pragma once

#include <cstdint>

namespace kiln {

/// One query's state in device memory, which its generated kernels poll and write.
///
/// A kernel returns at entry, and at its next poll, when `status` is not kRunning. A poll also
/// copies the host's stop flag into `status`: on a GPU only the thread that moves `nextRelayNs`
/// forward does so, since reading host memory is slow.
struct ControlBlock {
  static constexpr uint32_t kRunning = 0;
  static constexpr uint32_t kStopped = 1;     ///< Interrupted, or past the deadline.
  static constexpr uint32_t kSinkFull = 2;    ///< A table needs more room; the pipeline runs again.
  static constexpr uint32_t kHeapFull = 3;    ///< The same for computed strings.
  static constexpr uint32_t kFirstError = 4;  ///< From here on, the query's own errors.
  static constexpr int kCounters = 27;
  static constexpr int kDetailWords = 4;

  uint32_t status;
  uint32_t unused;
  uint64_t nextRelayNs;
  uint64_t hostStopFlag;          ///< The device's address of a uint32_t in host memory.
  uint64_t detail[kDetailWords];  ///< The values that caused the first error.
  uint64_t counters[kCounters];
};

}  // namespace kiln
