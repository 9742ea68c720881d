#include "Shared/StopToken.h"

#include <algorithm>
#include <condition_variable>
#include <map>
#include <thread>

#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;

/// One thread serves every deadline. It is never destroyed, so tokens may outlive `main`.
class Deadlines {
 public:
  static Deadlines& instance() {
    static auto* const deadlines = new Deadlines;
    return *deadlines;
  }

  void add(Clock::time_point when, StopToken* token) {
    const std::scoped_lock lock(mutex_);
    pending_.emplace(when, token);
    changed_.notify_one();
  }

  void remove(const StopToken* token) {
    const std::scoped_lock lock(mutex_);
    std::erase_if(pending_, [token](const auto& entry) { return entry.second == token; });
  }

 private:
  Deadlines() {
    std::thread([this] { serve(); }).detach();
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (;;) {
      changed_.wait(lock, [this] { return !pending_.empty(); });
      const auto [when, token] = *pending_.begin();
      if (when > Clock::now()) {
        changed_.wait_until(lock, when);
      } else {
        pending_.erase(pending_.begin());
        token->request(StopToken::Reason::TimedOut);
      }
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::multimap<Clock::time_point, StopToken*> pending_;
};

}  // namespace

StopToken::~StopToken() {
  if (timeoutSeconds_ >= 0) Deadlines::instance().remove(this);
}

void StopToken::request(Reason reason) {
  const std::scoped_lock lock(mutex_);
  Reason none = Reason::None;
  if (!reason_.compare_exchange_strong(none, reason)) return;
  for (const auto& action : callbacks_) action();
}

void StopToken::requestAfter(std::chrono::duration<double> timeout) {
  constexpr double kLongestSeconds = 1e9;  // Keeps the clock's nanoseconds from overflowing.
  timeoutSeconds_ = std::clamp(timeout.count(), 0.0, kLongestSeconds);
  const std::chrono::duration<double> wait(timeoutSeconds_);
  Deadlines::instance().add(Clock::now() + std::chrono::ceil<Clock::duration>(wait), this);
}

void StopToken::check() const {
  const Reason reason = reason_.load(std::memory_order_acquire);
  if (reason == Reason::Interrupted) throw InterruptedError("Interrupted");
  if (reason == Reason::TimedOut) {
    throw TimeoutError(timeoutSeconds_ < 0
                           ? "Timed out"
                           : concat("Timed out after ", formatFixed(timeoutSeconds_, 3), " s"));
  }
}

StopToken::Callback::Callback(const StopToken& token, std::function<void()> action)
    : token_(token) {
  const std::scoped_lock lock(token_.mutex_);
  if (token_.requested()) action();
  entry_ = token_.callbacks_.insert(token_.callbacks_.end(), std::move(action));
}

StopToken::Callback::~Callback() {
  const std::scoped_lock lock(token_.mutex_);
  token_.callbacks_.erase(entry_);
}

}  // namespace kiln
