#pragma once

#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "QueryEngine/Device/Device.h"
#include "Shared/FunctionRef.h"

namespace kiln {

/// The most recently used kernels of one device. Thread-safe.
class LoadedKernels {
 public:
  using Kernel = std::shared_ptr<PipelineKernel>;

  explicit LoadedKernels(size_t capacity) : capacity_(capacity) {}

  /// The kernel under `key`, from `load` if there is none. Threads that ask meanwhile wait for that
  /// one call, and share its exception; a failure is not remembered.
  /// @throws InterruptedError  `stop` was requested during such a wait.
  Kernel getOrLoad(const std::string& key, FunctionRef<Kernel()> load,
                   const StopToken* stop = nullptr);

  /// Null unless it is there without a wait.
  Kernel find(const std::string& key) const;

  uint64_t hits() const;

 private:
  struct Entry {
    std::string key;
    std::shared_future<Kernel> kernel;
  };
  using Entries = std::list<Entry>;

  void forget(const std::string& key);

  const size_t capacity_;
  mutable std::mutex mutex_;
  Entries newestFirst_;
  std::unordered_map<std::string, Entries::iterator> byKey_;
  uint64_t hits_ = 0;
};

}  // namespace kiln
