#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "Shared/StopToken.h"

namespace kiln {

struct Call {
  const void* owner = nullptr;
  StopToken stop;
  std::optional<std::stop_callback<std::function<void()>>> onCallersStop;
};

using CallPtr = std::shared_ptr<Call>;

/// The calls into an engine that have not ended, each of some handle on it. Thread-safe.
class RunningCalls {
 public:
  /// The call ends with its last reference. `timeoutSeconds` is 0 for none.
  CallPtr begin(const void* owner, double timeoutSeconds = 0,
                const std::stop_token& callersStop = {});

  void interrupt(const void* owner);
  bool hasAny(const void* owner);
  void awaitAll(const void* owner);

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  std::vector<Call*> calls_;
};

/// Runs `work` on a side thread, and waits. The caller's stack may be too small for it.
///
/// DuckDB's planner and LLVM cannot be stopped. So if `mayAbandon`, this throws soon after a stop,
/// and leaves `work` to end by itself; it must then own all that it uses.
void runAside(const CallPtr& call, bool mayAbandon, std::function<void()> work);

template <typename Value, typename Work>
Value runAside(const CallPtr& call, bool mayAbandon, Work work) {
  const auto value = std::make_shared<std::optional<Value>>();
  runAside(call, mayAbandon,
           [value, work = std::move(work), stop = &call->stop] { value->emplace(work(*stop)); });
  return std::move(value->value());
}

}  // namespace kiln
