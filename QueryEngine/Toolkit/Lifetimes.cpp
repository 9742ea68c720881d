#include "QueryEngine/Toolkit/Lifetimes.h"

#include <utility>

#include "Shared/Log.h"

namespace kiln::device {

PendingWork::~PendingWork() {
  try {
    for (const auto& [end, buffers] : held_) end.synchronize();
  } catch (const std::exception& error) {
    logWarning(error.what());
  }
}

Event PendingWork::hold(const Stream& stream, std::vector<Buffer> buffers) {
  Event end = stream.record();
  const std::scoped_lock lock(mutex_);
  while (!held_.empty() && held_.front().first.ready()) held_.pop_front();
  held_.emplace_back(end, std::move(buffers));
  return end;
}

BackgroundThread::~BackgroundThread() { join(); }

void BackgroundThread::requireIdle() const {
  if (thread_.joinable()) throw InputError("It is running already; stop it first");
}

void BackgroundThread::start(std::function<void()> work) {
  requireIdle();
  stopping_ = false;
  thread_ = std::thread([this, work = std::move(work)] {
    try {
      work();
    } catch (...) {
      failure_ = std::current_exception();
    }
  });
}

void BackgroundThread::stop() {
  join();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

bool BackgroundThread::rest(std::chrono::microseconds pause) {
  std::unique_lock lock(mutex_);
  return !wakeUp_.wait_for(lock, pause, [this] { return stopping_; });
}

void BackgroundThread::join() {
  if (!thread_.joinable()) return;
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wakeUp_.notify_all();
  thread_.join();
}

}  // namespace kiln::device
