#include "QueryEngine/Target/Backend/Tuner.h"

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <set>
#include <tuple>

#include "Shared/ForkGuard.h"
#include "kiln/KernelCache.h"

namespace kiln {
namespace {

/// Never destroyed, since a tuner may outlive `main`.
struct BusyTuners {
  static BusyTuners& instance() {
    static auto* const busy = new BusyTuners;
    return *busy;
  }

  std::mutex mutex;  ///< Of each tuner's jobs and thread too.
  std::condition_variable finished;
  std::set<Tuner*> tuners;
  bool exiting = false;
};

}  // namespace

Tuner::~Tuner() {
  if (!thread_.joinable()) return;
  if (isForkedChild()) {
    std::ignore = new (std::nothrow) std::thread(std::move(thread_));  // It is not in this process.
    return;
  }
  stop_.request();
  thread_.join();
}

void Tuner::add(Job job) noexcept {
  try {
    // `exit` destroys LLVM's static objects, which must not happen under a compile.
    [[maybe_unused]] static const int registered = std::atexit(stopAll);
    BusyTuners& busy = BusyTuners::instance();
    const std::scoped_lock lock(busy.mutex);
    if (busy.exiting) return;
    jobs_.push_back(std::move(job));
    if (busy.tuners.contains(this)) return;
    if (thread_.joinable()) thread_.join();
    std::set<Tuner*> entry{this};  // So that nothing can fail once the thread runs.
    thread_ = std::thread([this] { work(); });
    busy.tuners.merge(entry);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): short of memory or threads.
  }
}

void Tuner::work() {
  BusyTuners& busy = BusyTuners::instance();
  std::unique_lock lock(busy.mutex);
  while (!jobs_.empty() && !stop_.requested()) {
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    try {
      job(stop_);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    }
    lock.lock();
  }
  busy.tuners.erase(this);
  busy.finished.notify_all();
}

void Tuner::awaitAll() {
  checkNotForked();
  BusyTuners& busy = BusyTuners::instance();
  std::unique_lock lock(busy.mutex);
  busy.finished.wait(lock, [&] { return busy.tuners.empty(); });
}

void Tuner::stopAll() {
  if (isForkedChild()) return;
  BusyTuners& busy = BusyTuners::instance();
  std::unique_lock lock(busy.mutex);
  busy.exiting = true;
  for (Tuner* tuner : busy.tuners) tuner->stop_.request();
  lock.unlock();
  awaitAll();
}

void awaitKernelTuning() { Tuner::awaitAll(); }

}  // namespace kiln
