#pragma once

#include <atomic>
#include <mutex>

#include "kiln/device/DeviceKernel.h"

namespace kiln::device {

/// The host's side of a module's watchdog and interrupter; see `DeviceKernel` and `Stop.cuh`.
/// Every global is optional, and is written by its real size.
class StopGlobals {
 public:
  enum Flag : uint8_t { kInterrupt, kAbort };

  explicit StopGlobals(const ModuleState& module);

  void armWatchdog(bool keepAbort, uint64_t cycleBudget);
  void connectRelay();
  void raise(Flag flag);
  void clear(Flag flag);
  bool isRaised(Flag flag) const;

 private:
  /// Queues the store of a number, cut to the largest that a signed variable of that size holds.
  static void store(const Stream& stream, const Buffer& variable, uint64_t value);

  Stream stream_;
  // Empty where the module lacks the global.
  Buffer budget_;
  Buffer cycleStarts_;
  Buffer flags_[2];
  Buffer relayAddress_;

  std::mutex mutex_;
  Buffer hostFlags_;
  std::atomic<uint32_t*> relayed_{nullptr};  ///< The words of `hostFlags_`, once connected.
};

}  // namespace kiln::device
