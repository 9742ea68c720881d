#include "QueryEngine/Engine/DeferredGpu.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

constexpr double kCpuMsThatEarnAGpu = 50;
constexpr double kGpuCompileMs = 100;

}  // namespace

void DeferredGpu::start() {
  const std::scoped_lock lock(mutex_);
  if (pending_ && !opened_.valid()) opened_ = std::async(std::launch::async, open_);
}

void DeferredGpu::noteFile(uint64_t bytes) {
  constexpr uint64_t kLargeBytes = uint64_t{8} << 30;
  const std::scoped_lock lock(mutex_);
  if (!pending_ || bytes < kLargeBytes || driver_.valid()) return;
  driver_ = std::async(std::launch::async, [] {
    if (!device::whyNoGpu()) device::Device::gpu(0);
  });
}

void DeferredGpu::noteLoading(double elapsedMs, const LoadProgress& progress) {
  constexpr double kLeastSampleMs = 50;
  // Where the rows are not known, as much again is to come.
  const auto done = static_cast<double>(progress.rowsDone);
  const double left =
      progress.rowsTotal == 0 ? done : static_cast<double>(progress.rowsTotal) - done;
  if (elapsedMs >= kLeastSampleMs && done > 0 && elapsedMs * left >= kStartMs * done) start();
}

void DeferredGpu::noteCompiling() {
  const std::scoped_lock lock(mutex_);
  cpuMs_ = std::max(cpuMs_, 0.0) - kGpuCompileMs;
}

void DeferredGpu::noteCpuTime(const std::shared_ptr<const PreparedQuery>& query,
                              double milliseconds) {
  const std::scoped_lock lock(mutex_);
  cpuMs_ += milliseconds;
  if (std::exchange(last_, query).lock() != query) lastIsSlow_ = milliseconds >= kGpuCompileMs;
}

bool DeferredGpu::isSlow(const std::shared_ptr<const PreparedQuery>& query) {
  const std::scoped_lock lock(mutex_);
  return lastIsSlow_ && last_.lock() == query;
}

void DeferredGpu::startIfEarned() {
  std::unique_lock lock(mutex_);
  if (cpuMs_ < kCpuMsThatEarnAGpu) return;
  lock.unlock();
  start();
}

void DeferredGpu::demand() {
  isDemanded_ = true;
  start();
}

bool DeferredGpu::isDue() {
  return pending_ && (isDemanded_ || readyWithin(std::chrono::milliseconds(0)));
}

bool DeferredGpu::readyWithin(std::chrono::milliseconds time) {
  std::unique_lock lock(mutex_);
  const auto opened = opened_;
  lock.unlock();
  return opened.valid() && opened.wait_for(time) == std::future_status::ready;
}

bool DeferredGpu::await(const StopToken& stop) {
  start();
  while (pending_ && !readyWithin(std::chrono::milliseconds(2))) stop.check();
  const std::scoped_lock lock(mutex_);
  if (pending_ && opened_.get() == nullptr) pending_ = false;
  return pending_;
}

std::shared_ptr<DeviceGroup> DeferredGpu::take() {
  const std::scoped_lock lock(mutex_);
  return pending_.exchange(false) ? std::exchange(opened_, {}).get() : nullptr;
}

}  // namespace kiln
