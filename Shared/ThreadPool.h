#pragma once

#include <cstddef>
#include <memory>

#include "Shared/FunctionRef.h"

namespace kiln {

/// Fork-join parallelism. Many threads may call in at once, and calls may nest.
class ThreadPool {
 public:
  /// `threads` counts the caller, who always takes part; 0 means every core this process may use.
  explicit ThreadPool(unsigned threads = 0);
  ~ThreadPool();

  unsigned threads() const;

  /// Runs `task(i)` for each i in [0, count), in ascending order of start, and waits. After a task
  /// throws no further one starts, and the first exception is rethrown here.
  void parallelFor(size_t count, FunctionRef<void(size_t)> task);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
