#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kiln/KernelCache.h"

namespace kiln {

/// Machine code in files, shared by one user's processes without locks. A cache that is off, full,
/// damaged or unwritable only misses. Thread-safe.
class DiskCache {
 public:
  /// Reads the settings from the environment.
  DiskCache();

  /// `key` must say all that the code depends on, except for the build of Kiln.
  std::optional<std::string> find(std::string_view key) const;
  void store(std::string_view key, std::string_view code) const;

  KernelCacheInfo info() const;
  uint64_t clear() const;

 private:
  std::string whyUnusable() const;

  std::string folder_;
  std::string whyOff_;
  uint64_t limitBytes_ = 0;
};

}  // namespace kiln
