#include "QueryEngine/Engine/SideThreads.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <system_error>
#include <utility>
#include <vector>

#include "kiln/Error.h"

namespace kiln {
namespace {

constexpr size_t kStackBytes = size_t{32} << 20;
constexpr std::chrono::seconds kLongestIdleTime(60);

struct SideJob {
  std::function<void()> work;
  std::function<void()> announce;
};

struct SideThread {
  std::optional<SideJob> job;
  std::condition_variable woken;
};

/// It is never destroyed, since its threads may outlive `main`.
class SideThreads {
 public:
  static SideThreads& instance() {
    static auto* const threads = new SideThreads;
    return *threads;
  }

  void run(SideJob job) {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) {
      lock.unlock();
      return start(std::move(job));
    }
    idle_.back()->job = std::move(job);
    idle_.back()->woken.notify_one();
    idle_.pop_back();
  }

 private:
  static void start(SideJob job) {
    auto self = std::make_unique<SideThread>();
    self->job = std::move(job);
    const auto main = [](void* argument) -> void* {
      instance().serve(*std::unique_ptr<SideThread>(static_cast<SideThread*>(argument)));
      return nullptr;
    };
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread{};
    const int status = pthread_create(&thread, &attributes, main, self.get());
    pthread_attr_destroy(&attributes);
    if (status != 0) {
      throw OutOfMemoryError("Cannot start a thread: " + std::generic_category().message(status));
    }
    std::ignore = self.release();
  }

  void serve(SideThread& self) {
    while (std::optional<SideJob> job = await(self)) {
      std::exchange(job->work, nullptr)();
      {
        const std::scoped_lock lock(mutex_);
        idle_.push_back(&self);
      }
      job->announce();
    }
  }

  std::optional<SideJob> await(SideThread& self) {
    std::unique_lock lock(mutex_);
    if (!self.woken.wait_for(lock, kLongestIdleTime, [&] { return self.job.has_value(); })) {
      std::erase(idle_, &self);
    }
    return std::exchange(self.job, std::nullopt);
  }

  std::mutex mutex_;
  std::vector<SideThread*> idle_;
};

}  // namespace

void runOnSideThread(std::function<void()> work, std::function<void()> announce) {
  SideThreads::instance().run({std::move(work), std::move(announce)});
}

}  // namespace kiln
