#include "QueryEngine/Api/RunningCalls.h"

#include <pthread.h>

#include <chrono>
#include <future>
#include <system_error>

#include "Shared/ForkGuard.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr size_t kStackBytes = size_t{32} << 20;

struct Job {
  CallPtr call;  ///< First, so that the call outlasts all that the task holds.
  std::packaged_task<std::exception_ptr()> task;
};

void start(std::unique_ptr<Job> job) {
  const auto run = [](void* argument) -> void* {
    std::unique_ptr<Job>(static_cast<Job*>(argument))->task();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread{};
  const int status = pthread_create(&thread, &attributes, run, job.get());
  pthread_attr_destroy(&attributes);
  if (status != 0) {
    throw OutOfMemoryError("Cannot start a thread: " + std::generic_category().message(status));
  }
  std::ignore = job.release();
}

}  // namespace

RunningCalls::~RunningCalls() {
  std::unique_lock lock(mutex_);
  ended_.wait(lock, [this] { return calls_.empty(); });
}

CallPtr RunningCalls::begin(double timeoutSeconds, const std::stop_token& callersStop) {
  checkNotForked();
  if (!(timeoutSeconds >= 0)) throw InputError("A timeout must be 0 or more seconds");
  CallPtr call(new Call, [this](Call* ended) {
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

void RunningCalls::interrupt() {
  checkNotForked();
  const std::scoped_lock lock(mutex_);
  for (Call* call : calls_) call->stop.request();
}

void runAside(const CallPtr& call, bool mayAbandon, std::function<void()> work) {
  constexpr std::chrono::milliseconds kPatience(20);
  // As a value, the exception leaves the job for good. ThreadSanitizer cannot see the count of an
  // exception's owners, and would take its release by the job for a race.
  auto failureOf = [work = std::move(work)]() -> std::exception_ptr {
    try {
      work();
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  };
  auto job = std::make_unique<Job>(Job{call, decltype(Job::task)(std::move(failureOf))});
  std::future<std::exception_ptr> outcome = job->task.get_future();
  start(std::move(job));
  for (bool stopped = false; outcome.wait_for(kPatience) != std::future_status::ready;) {
    if (stopped && mayAbandon) call->stop.check();
    stopped = call->stop.requested();
  }
  if (const std::exception_ptr failure = outcome.get()) std::rethrow_exception(failure);
}

}  // namespace kiln
