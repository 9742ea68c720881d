#include <cstdlib>
#include <future>
#include <system_error>

#include "QueryEngine/Api/ForkSafe.h"
#include "QueryEngine/Api/States.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Stops the runs that are still going when the process exits, before what they use is destroyed.
class BackgroundRuns {
 public:
  static BackgroundRuns& instance() {
    static auto* const runs = new BackgroundRuns;
    return *runs;
  }

  void add(StopToken* stop) {
    const std::scoped_lock lock(mutex_);
    running_.insert(stop);
  }

  void remove(StopToken* stop) {
    const std::scoped_lock lock(mutex_);
    running_.erase(stop);
    ended_.notify_all();
  }

 private:
  BackgroundRuns() {
    std::atexit([] { instance().stopAll(); });
  }

  void stopAll() {
    if (isForkedChild()) return;
    std::unique_lock lock(mutex_);
    for (StopToken* stop : running_) stop->request();
    // A run may be waiting for a host's stream, which must not keep the process from ending.
    ended_.wait_for(lock, std::chrono::seconds(5), [this] { return running_.empty(); });
  }

  std::mutex mutex_;
  std::condition_variable ended_;
  std::set<StopToken*> running_;
};

}  // namespace

struct RunHandle::State {
  State(std::shared_ptr<Engine> engine, const std::stop_token& stop)
      : control(std::move(engine), stop) {}
  ~State() {
    control.call->stop.request();
    if (ended.valid()) ended.wait();
    BackgroundRuns::instance().remove(&control.call->stop);
  }

  RunControl control;
  std::optional<RunResult> result;
  std::atomic_flag taken;
  std::shared_future<void> ended;
};

RunHandle PreparedPlan::start(RunOptions options) const {
  checkNotForked();
  if (!state_) throw InputError("The prepared plan was moved from");
  const auto handle = makeForkSafe<RunHandle::State>(state_->engine, options.stop);
  auto work = [plan = state_, run = handle.get(), options = std::move(options)]() mutable {
    const auto leave = [](StopToken* stop) { BackgroundRuns::instance().remove(stop); };
    const std::unique_ptr<StopToken, decltype(leave)> running(&run->control.call->stop);
    run->result = plan->run(std::move(options), run->control);
  };
  BackgroundRuns::instance().add(&handle->control.call->stop);
  try {
    handle->ended = std::async(std::launch::async, std::move(work));
  } catch (const std::system_error& error) {
    throw OutOfMemoryError(concat("Cannot start a thread: ", error.what()));
  }
  return RunHandle(handle);
}

RunHandle::State& RunHandle::state() const {
  checkNotForked();
  if (!state_) throw InputError("The run's handle was moved from");
  return *state_;
}

void RunHandle::cancel() const { state().control.call->stop.request(); }

Progress RunHandle::progress() const {
  const bool finished = waitFor({});
  const RunControl& control = state().control;
  return {.rowsLoaded = control.rowsLoaded,
          .rowsScanned = control.progress.rows,
          .stepsDone = control.progress.stepsDone,
          .steps = control.progress.steps,
          .finished = finished};
}

void RunHandle::wait() const { state().ended.wait(); }

bool RunHandle::waitFor(std::chrono::duration<double> timeout) const {
  constexpr std::chrono::duration<double> kLongest(1e9);  // Nanoseconds must not overflow.
  const auto bounded = timeout.count() > 0 ? std::min(timeout, kLongest) : kLongest.zero();
  return state().ended.wait_for(bounded) == std::future_status::ready;
}

RunResult RunHandle::get() {
  state().ended.get();
  if (state().taken.test_and_set()) throw InputError("The run's result was already taken");
  return std::move(*state().result);
}

}  // namespace kiln
