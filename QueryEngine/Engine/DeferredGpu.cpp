#include "QueryEngine/Engine/DeferredGpu.h"

#include <utility>

namespace kiln {
namespace {

constexpr double kCpuMsThatEarnAGpu = 50;

}  // namespace

void DeferredGpu::start() {
  const std::scoped_lock lock(mutex_);
  if (pending_ && !opened_.valid()) opened_ = std::async(std::launch::async, open_);
}

void DeferredGpu::noteCpuTime(double milliseconds) {
  const std::scoped_lock lock(mutex_);
  cpuMs_ += milliseconds;
}

void DeferredGpu::startIfEarned() {
  std::unique_lock lock(mutex_);
  if (cpuMs_ < kCpuMsThatEarnAGpu) return;
  lock.unlock();
  start();
}

bool DeferredGpu::isReady() { return readyWithin(std::chrono::milliseconds(0)); }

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
