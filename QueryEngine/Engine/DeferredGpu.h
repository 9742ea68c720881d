#pragma once

#include <atomic>
#include <functional>
#include <future>
#include <memory>
#include <mutex>

#include "QueryEngine/Engine/DeviceGroup.h"

namespace kiln {

/// The GPU of the target "auto". Starting one takes a third of a second, in which the CPU answers
/// most queries, so an engine begins there. This starts the GPU in the background once there is
/// enough work for it. Thread-safe; the destructor waits for a start that is under way.
class DeferredGpu {
 public:
  using Open = std::function<std::shared_ptr<DeviceGroup>()>;

  /// With the compiling of a first query. One that would take the CPU longer waits for the GPU.
  static constexpr double kStartMs = 500;

  /// @param open  Gives null if there is no GPU to use. Empty if none is wanted.
  explicit DeferredGpu(Open open) : open_(std::move(open)), pending_(open_ != nullptr) {}

  /// Whether `take` has yet to give its answer.
  bool isPending() const { return pending_; }

  /// Readies the driver, which is most of the wait, if a file is so large that reading its footer
  /// hides that. Small queries stay on the CPU.
  void noteFile(uint64_t bytes);
  /// Starts the GPU if a load looks long enough to hide that.
  void noteLoading(double elapsedMs, const LoadProgress& progress);
  /// A GPU would have taken longer to compile a query, which counts against the CPU's time.
  void noteCompiling();
  void noteCpuTime(const std::shared_ptr<const PreparedQuery>& query, double milliseconds);
  /// Whether it was the last to run, and took the CPU long. One that comes twice is likely to come
  /// often.
  bool isSlow(const std::shared_ptr<const PreparedQuery>& query);
  /// For the beginning of a statement: starts the GPU if the CPU has been busy for long enough. Not
  /// at the end of one, since a process that then exits would wait for nothing.
  void startIfEarned();
  /// Starts it for a query that would take the CPU longer, and so has all later ones wait for it.
  void demand();
  /// Whether a query should wait for it: it is ready, or in demand.
  bool isDue();

  /// Starts the GPU if need be, waits for it, and tells whether there is one to take.
  bool await(const StopToken& stop);
  /// After that, hands it over once.
  std::shared_ptr<DeviceGroup> take();

 private:
  void start();
  bool readyWithin(std::chrono::milliseconds time);

  const Open open_;
  std::atomic<bool> pending_;
  std::atomic<bool> isDemanded_ = false;
  std::mutex mutex_;
  double cpuMs_ = 0;
  std::weak_ptr<const PreparedQuery> last_;
  bool lastIsSlow_ = false;  ///< At its first run. The time of its second may include tuning.
  std::future<void> driver_;
  std::shared_future<std::shared_ptr<DeviceGroup>> opened_;
};

}  // namespace kiln
