#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>

namespace kiln {

/// Tells one piece of work to stop, on request or at a deadline. Thread-safe.
class StopToken {
 public:
  enum class Reason : uint8_t { None, Interrupted, TimedOut };

  StopToken() = default;
  StopToken(const StopToken&) = delete;
  StopToken& operator=(const StopToken&) = delete;
  ~StopToken();

  /// Stops the work and runs its callbacks. The first reason stays.
  void request(Reason reason = Reason::Interrupted);

  /// Requests a stop after `timeout`, from a timer thread. At most once for a token.
  void requestAfter(std::chrono::duration<double> timeout);

  bool requested() const { return reason_.load(std::memory_order_acquire) != Reason::None; }

  /// @throws InterruptedError, TimeoutError  A stop was requested.
  void check() const;

  /// While it lives, `action` runs when a stop is requested; at once if one already was.
  class Callback {
   public:
    [[nodiscard]] Callback(const StopToken& token, std::function<void()> action);
    Callback(const Callback&) = delete;
    Callback& operator=(const Callback&) = delete;
    ~Callback();

   private:
    const StopToken& token_;
    std::list<std::function<void()>>::iterator entry_;
  };

 private:
  std::atomic<Reason> reason_{Reason::None};
  double timeoutSeconds_ = -1;
  mutable std::mutex mutex_;
  mutable std::list<std::function<void()>> callbacks_;
};

}  // namespace kiln
