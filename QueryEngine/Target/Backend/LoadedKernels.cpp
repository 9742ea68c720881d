#include "QueryEngine/Target/Backend/LoadedKernels.h"

#include "kiln/Error.h"

namespace kiln {
namespace {

bool isReadyWithin(const std::shared_future<LoadedKernels::Kernel>& kernel,
                   std::chrono::milliseconds time) {
  return kernel.wait_for(time) == std::future_status::ready;
}

}  // namespace

LoadedKernels::Kernel LoadedKernels::getOrLoad(const std::string& key, FunctionRef<Kernel()> load,
                                               const StopToken* stop) {
  std::unique_lock lock(mutex_);
  if (const auto found = byKey_.find(key); found != byKey_.end()) {
    ++hits_;
    newestFirst_.splice(newestFirst_.begin(), newestFirst_, found->second);
    const std::shared_future<Kernel> kernel = found->second->kernel;
    lock.unlock();
    while (stop != nullptr && !isReadyWithin(kernel, std::chrono::milliseconds(2))) stop->check();
    try {
      return kernel.get();
    } catch (const InterruptedError&) {  // Another query's stop is not this one's.
      return getOrLoad(key, load, stop);
    }
  }

  std::promise<Kernel> promise;
  newestFirst_.push_front({key, promise.get_future().share()});
  byKey_.emplace(key, newestFirst_.begin());
  Entries evicted;  // Unloading may wait for the device, so it happens outside the lock.
  if (newestFirst_.size() > capacity_) {
    byKey_.erase(newestFirst_.back().key);
    evicted.splice(evicted.end(), newestFirst_, std::prev(newestFirst_.end()));
  }
  lock.unlock();

  try {
    Kernel kernel = load();
    promise.set_value(kernel);
    return kernel;
  } catch (...) {
    forget(key);
    promise.set_exception(std::current_exception());
    throw;
  }
}

LoadedKernels::Kernel LoadedKernels::find(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = byKey_.find(key);
  if (found == byKey_.end()) return nullptr;
  // An entry that fails is forgotten before it is ready.
  const std::shared_future<Kernel>& kernel = found->second->kernel;
  return isReadyWithin(kernel, {}) ? kernel.get() : nullptr;
}

uint64_t LoadedKernels::hits() const {
  const std::lock_guard lock(mutex_);
  return hits_;
}

void LoadedKernels::forget(const std::string& key) {
  const std::lock_guard lock(mutex_);
  if (const auto found = byKey_.find(key); found != byKey_.end()) {
    newestFirst_.erase(found->second);
    byKey_.erase(found);
  }
}

}  // namespace kiln
