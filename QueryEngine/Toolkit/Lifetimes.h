#pragma once

#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

#include "kiln/device/Buffer.h"

// What lets an object queue work, or run it in the background, and still be destroyed at any time.
// Both wait in their destructors, so declare them after the members that the work uses.

namespace kiln::device {

/// Keeps buffers alive for queued work. Thread-safe.
class PendingWork {
 public:
  ~PendingWork();

  /// For the work that is on `stream` now. Returns the event of its end.
  Event hold(const Stream& stream, std::vector<Buffer> buffers);

 private:
  std::mutex mutex_;
  std::deque<std::pair<Event, std::vector<Buffer>>> held_;
};

class BackgroundThread {
 public:
  /// @throws InputError  It is running.
  void requireIdle() const;
  void start(std::function<void()> work);
  /// Asks the work to end, waits for it, and rethrows its failure.
  void stop();

  /// For the work: waits for `pause`, or less if it is to end. Returns whether it may go on.
  bool rest(std::chrono::microseconds pause) const;

 private:
  // The promise is never kept: dropping it tells the work to end, before `ended_` waits for that.
  std::future<void> stopped_;
  std::future<void> ended_;
  std::promise<void> stopping_;
};

}  // namespace kiln::device
