#include "Shared/ForkGuard.h"

#include <pthread.h>

#include <atomic>

#include "kiln/Error.h"

namespace kiln {
namespace {

std::atomic<bool> forkedAfterUse = false;

}  // namespace

void noteFirstUse() {
  checkNotForked();
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { forkedAfterUse = true; });
}

bool isForkedChild() { return forkedAfterUse.load(std::memory_order_relaxed); }

void checkNotForked() {
  if (!isForkedChild()) return;
  throw DeviceError(
      "Kiln cannot be used in a process that was forked after Kiln had started. Start the process "
      "with exec (in Python, multiprocessing's 'spawn' or 'forkserver'), or fork before first use");
}

}  // namespace kiln
