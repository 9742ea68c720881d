#pragma once

#include <cstdint>
#include <string>

// Compiled kernels are kept on disk, so that a new process need not compile them again.
// KILN_CACHE_DIR moves the cache, or turns it `off`; KILN_CACHE_MB sets its size. A session reads
// both when it starts. These calls are safe while other threads and processes use the cache.

namespace kiln {

struct KernelCacheInfo {
  std::string folder;
  std::string whyOff;  ///< Empty if the cache is in use.
  uint64_t kernels = 0;
  uint64_t bytes = 0;
  uint64_t limitBytes = 0;
};

KernelCacheInfo kernelCacheInfo();

/// Deletes the cached kernels and no other file, and returns how many. Kernels that are loaded stay
/// in use.
/// @throws Error  A kernel could not be deleted.
uint64_t clearKernelCache();

/// On the CPU, SQL over few rows starts as quick code, which is tuned in the background if it runs
/// again. This waits until the process has no such work left, as a benchmark must.
void awaitKernelTuning();

}  // namespace kiln
