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

void BackgroundThread::requireIdle() const {
  if (ended_.valid()) throw InputError("It is running already; stop it first");
}

void BackgroundThread::start(std::function<void()> work) {
  requireIdle();
  stopping_ = {};
  stopped_ = stopping_.get_future();
  ended_ = std::async(std::launch::async, std::move(work));
}

void BackgroundThread::stop() {
  stopping_ = {};
  if (ended_.valid()) ended_.get();
}

bool BackgroundThread::rest(std::chrono::microseconds pause) const {
  return stopped_.wait_for(pause) == std::future_status::timeout;
}

}  // namespace kiln::device
