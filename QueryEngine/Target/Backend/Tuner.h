#pragma once

#include <deque>
#include <functional>
#include <thread>

#include "Shared/StopToken.h"

namespace kiln {

/// Does optional work in the background, one job at a time, on a thread that lasts only while there
/// is any. Its destructor, and the process's `exit`, drop what waits and stop what has begun.
/// Thread-safe.
class Tuner {
 public:
  using Job = std::function<void(const StopToken&)>;

  Tuner() = default;
  Tuner(const Tuner&) = delete;
  Tuner& operator=(const Tuner&) = delete;
  ~Tuner();

  /// A job may fail, or never run, and nobody is told.
  void add(Job job) noexcept;

  /// Waits until no tuner of the process has work.
  static void awaitAll();

 private:
  static void stopAll();
  void work();

  StopToken stop_;
  std::deque<Job> jobs_;
  std::thread thread_;
};

}  // namespace kiln
