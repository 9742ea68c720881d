#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "QueryEngine/Engine/RunningCalls.h"
#include "Shared/FunctionRef.h"

namespace kiln {

/// Prepares a script's next queries in the background: binds them in order, and loads and compiles
/// them side by side. It passes a statement that it cannot bind only once that has run.
/// Thread-safe.
class Lookahead {
 public:
  /// Binds a statement, calls `onBound`, and does the rest. It may throw, or leave out the
  /// call, if the statement is not to be prepared yet.
  using Prepare = std::function<void(const std::string& sql, const StopToken& stop,
                                     FunctionRef<void()> onBound)>;

  /// @param width  How many may be under way at once.
  Lookahead(Prepare prepare, std::function<CallPtr()> beginCall, size_t width)
      : prepare_(std::move(prepare)), beginCall_(std::move(beginCall)), width_(width) {}
  /// Stops what is under way, and waits for it.
  ~Lookahead();

  /// Replaces the statements that are to come.
  void expect(std::vector<std::string> statements);

  /// Lasts while a statement runs. It does nothing unless that is the next one expected.
  class Turn {
   public:
    /// Waits if it is being prepared.
    /// @throws InterruptedError
    Turn(Lookahead& owner, std::string_view sql, const StopToken& stop);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    /// For any thread, even after the turn: says that it is a query, and is bound.
    std::function<void()> onBound() const;

   private:
    Lookahead& owner_;
    uint64_t number_ = 0;
  };

 private:
  struct Entry {
    std::string sql;
    uint64_t number = 0;
    bool isBegun = false;
    bool isBound = false;
    CallPtr call;  ///< While it is being prepared.
  };

  // The callers of these two hold the mutex.
  Entry* find(uint64_t number);
  void advance();
  void noteBound(uint64_t number);

  const Prepare prepare_;
  const std::function<CallPtr()> beginCall_;
  const size_t width_;
  std::mutex mutex_;
  std::condition_variable ended_;
  std::deque<Entry> entries_;  ///< The first is running, or next.
  uint64_t lastNumber_ = 0;
  size_t underWay_ = 0;
};

}  // namespace kiln
