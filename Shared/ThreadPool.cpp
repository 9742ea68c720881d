#include "Shared/ThreadPool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "Shared/Cgroup.h"

// Not Boost.Asio's pool: a query is a quick succession of short parallel steps, and waking a
// sleeping thread for each costs more than many of them take. These workers spin briefly first.

namespace kiln {
namespace {

constexpr std::chrono::microseconds kSpinTime{100};

unsigned usableCores() {
  cpu_set_t cores;
  const unsigned allowed = sched_getaffinity(0, sizeof(cores), &cores) == 0
                               ? CPU_COUNT(&cores)
                               : std::max(1U, std::thread::hardware_concurrency());
  return std::min(allowed, Cgroup().cores().value_or(allowed));
}

void spinUntil(FunctionRef<bool()> ready) {
  const auto end = std::chrono::steady_clock::now() + kSpinTime;
  // It does not yield: on a busy machine that would cost a whole time slice.
  while (!ready() && std::chrono::steady_clock::now() < end) {
  }
}

struct Job {
  size_t count;
  FunctionRef<void(size_t)> task;
  std::atomic<size_t> next{0};
  std::atomic<unsigned> helpers{0};
  std::atomic_flag failed;
  std::exception_ptr error;

  void work() {
    for (size_t i = next++; i < count; i = next++) {
      try {
        task(i);
      } catch (...) {
        next = count;
        if (!failed.test_and_set()) error = std::current_exception();
      }
    }
  }
};

}  // namespace

struct ThreadPool::State {
  std::mutex mutex;
  std::condition_variable posted;
  std::condition_variable finished;
  std::vector<Job*> jobs;
  std::atomic<bool> hasJobs{false};
  bool closing = false;
  std::vector<std::thread> workers;

  void withdraw(Job* job) {
    std::erase(jobs, job);
    hasJobs = !jobs.empty();
  }

  void serve() {
    for (;;) {
      spinUntil([this] { return hasJobs.load(); });
      std::unique_lock lock(mutex);
      posted.wait(lock, [this] { return closing || !jobs.empty(); });
      if (closing) return;
      Job* job = jobs.front();
      ++job->helpers;
      lock.unlock();
      job->work();
      lock.lock();
      withdraw(job);
      if (--job->helpers == 0) finished.notify_all();
    }
  }
};

ThreadPool::ThreadPool(unsigned threads) : state_(std::make_unique<State>()) {
  if (threads == 0) threads = usableCores();
  for (unsigned i = 1; i < threads; ++i) state_->workers.emplace_back([this] { state_->serve(); });
}

ThreadPool::~ThreadPool() {
  {
    const std::scoped_lock lock(state_->mutex);
    state_->closing = true;
  }
  state_->posted.notify_all();
  for (std::thread& worker : state_->workers) worker.join();
}

unsigned ThreadPool::threads() const { return static_cast<unsigned>(state_->workers.size()) + 1; }

void ThreadPool::parallelFor(size_t count, FunctionRef<void(size_t)> task) {
  if (count <= 1 || state_->workers.empty()) {
    for (size_t i = 0; i < count; ++i) task(i);
    return;
  }
  Job job{.count = count, .task = task};
  std::unique_lock lock(state_->mutex);
  state_->jobs.push_back(&job);
  state_->hasJobs = true;
  lock.unlock();
  if (count > state_->workers.size()) {
    state_->posted.notify_all();
  } else {
    for (size_t i = 1; i < count; ++i) state_->posted.notify_one();
  }

  job.work();

  lock.lock();
  state_->withdraw(&job);
  lock.unlock();
  const auto done = [&job] { return job.helpers == 0; };
  spinUntil(done);
  lock.lock();
  state_->finished.wait(lock, done);
  if (job.error) std::rethrow_exception(job.error);
}

}  // namespace kiln
