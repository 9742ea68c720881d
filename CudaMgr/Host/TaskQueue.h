#pragma once

#include <functional>
#include <memory>

namespace kiln::device {

/// Runs tasks in order on a thread of its own, which starts with the first. Thread-safe.
class TaskQueue {
 public:
  TaskQueue();
  TaskQueue(const TaskQueue&) = delete;
  TaskQueue& operator=(const TaskQueue&) = delete;
  /// Waits for the tasks, unless one of them is the caller.
  ~TaskQueue();

  void push(std::function<void()> task);
  bool idle() const;
  /// Waits for the tasks pushed so far.
  void wait();
  /// The same, and rethrows the first exception since the last call.
  void drain();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace kiln::device
