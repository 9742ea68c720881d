#include "CudaMgr/Host/TaskQueue.h"

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "kiln/Error.h"

namespace kiln::device {

// A task may hold the last handle to its own queue, so the thread shares the state.
struct TaskQueue::Shared {
  std::mutex mutex;
  std::condition_variable changed;
  std::deque<std::function<void()>> tasks;
  uint64_t pushed = 0;
  uint64_t finished = 0;
  std::exception_ptr error;
  bool closing = false;
  std::thread thread;

  static std::exception_ptr consume(std::function<void()>& task) {
    try {
      std::exchange(task, nullptr)();
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  void serve() {
    std::unique_lock lock(mutex);
    for (;;) {
      changed.wait(lock, [this] { return closing || !tasks.empty(); });
      if (tasks.empty()) return;
      std::function<void()> task = std::exchange(tasks.front(), nullptr);
      tasks.pop_front();
      lock.unlock();
      const std::exception_ptr thrown = consume(task);
      lock.lock();
      if (!error) error = thrown;
      ++finished;
      changed.notify_all();
    }
  }
};

TaskQueue::TaskQueue() : shared_(std::make_shared<Shared>()) {}

TaskQueue::~TaskQueue() {
  {
    const std::scoped_lock lock(shared_->mutex);
    shared_->closing = true;
  }
  shared_->changed.notify_all();
  if (shared_->thread.get_id() == std::this_thread::get_id()) {
    shared_->thread.detach();
  } else if (shared_->thread.joinable()) {
    shared_->thread.join();
  }
}

void TaskQueue::push(std::function<void()> task) {
  const std::scoped_lock lock(shared_->mutex);
  if (!shared_->thread.joinable()) {
    shared_->thread = std::thread([shared = shared_] { shared->serve(); });
  }
  shared_->tasks.push_back(std::move(task));
  ++shared_->pushed;
  shared_->changed.notify_all();
}

bool TaskQueue::idle() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->finished == shared_->pushed;
}

void TaskQueue::wait() {
  std::unique_lock lock(shared_->mutex);
  if (shared_->thread.get_id() == std::this_thread::get_id()) {
    throw InputError("A task cannot wait for its own stream");
  }
  const uint64_t awaited = shared_->pushed;
  shared_->changed.wait(lock, [&] { return shared_->finished >= awaited; });
}

void TaskQueue::drain() {
  wait();
  const std::scoped_lock lock(shared_->mutex);
  if (shared_->error) std::rethrow_exception(std::exchange(shared_->error, nullptr));
}

}  // namespace kiln::device
