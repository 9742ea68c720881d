#include "QueryEngine/Engine/RunningCalls.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <utility>

#include "QueryEngine/Engine/SideThreads.h"
#include "Shared/ForkGuard.h"
#include "kiln/Error.h"

namespace kiln {

bool RunningCalls::hasAny(const void* owner) {
  checkNotForked();
  const std::scoped_lock lock(mutex_);
  return std::ranges::count(calls_, owner, &Call::owner) > 0;
}

void RunningCalls::awaitAll(const void* owner) {
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [&] { return std::ranges::count(calls_, owner, &Call::owner) == 0; });
}

CallPtr RunningCalls::begin(const void* owner, double timeoutSeconds,
                            const std::stop_token& callersStop) {
  checkNotForked();
  if (!(timeoutSeconds >= 0)) throw InputError("A timeout must be 0 or more seconds");
  CallPtr call(new Call{owner}, [this](Call* ended) {
    const std::scoped_lock lock(mutex_);
    std::erase(calls_, ended);
    delete ended;
    ended_.notify_all();
  });
  if (timeoutSeconds > 0) call->stop.requestAfter(std::chrono::duration<double>(timeoutSeconds));
  if (callersStop.stop_possible()) {
    call->onCallersStop.emplace(callersStop, [stop = &call->stop] { stop->request(); });
  }
  const std::scoped_lock lock(mutex_);
  calls_.push_back(call.get());
  return call;
}

void RunningCalls::interrupt(const void* owner) {
  checkNotForked();
  const std::scoped_lock lock(mutex_);
  for (Call* call : calls_) {
    if (call->owner == owner) call->stop.request();
  }
}

void runAside(const CallPtr& call, bool mayAbandon, std::function<void()> work) {
  constexpr std::chrono::milliseconds kPatience(20);
  struct Job {
    CallPtr call;  // First, so that the call outlasts all that the work holds.
    std::function<void()> work;
  };
  struct Outcome {
    std::exception_ptr failure;
    std::promise<void> ready;
  };
  const auto outcome = std::make_shared<Outcome>();
  const std::future<void> ready = outcome->ready.get_future();
  runOnSideThread(
      [job = Job{call, std::move(work)}, outcome] {
        try {
          job.work();
        } catch (...) {
          outcome->failure = std::current_exception();
        }
      },
      [outcome] { outcome->ready.set_value(); });
  for (bool stopped = false; ready.wait_for(kPatience) != std::future_status::ready;) {
    if (stopped && mayAbandon) call->stop.check();
    stopped = call->stop.requested();
  }
  // The exception leaves the outcome for good. ThreadSanitizer cannot see the count of an
  // exception's owners, and would take its release by the other thread for a race.
  if (outcome->failure) std::rethrow_exception(std::exchange(outcome->failure, nullptr));
}

}  // namespace kiln
