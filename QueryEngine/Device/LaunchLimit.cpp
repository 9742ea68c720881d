#include "QueryEngine/Device/LaunchLimit.h"

#include <algorithm>
#include <thread>

#include "QueryEngine/Device/CudaQueue.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr double kLongestLaunchMs = 1500;
/// Leaves room for later rows that cost several times as much.
constexpr double kAimedLaunchMs = 150;

}  // namespace

void launchWithinLimit(const device::Stream& stream, const device::KernelControl& control,
                       FunctionRef<void()> launch) {
  if (!stream.device().info().limitsKernelTime) return launch();
  const device::Event start = stream.record();
  launch();
  start.synchronize();
  for (const Stopwatch watch; !stream.idle();) {
    const double ms = watch.elapsedMs();
    if (ms > kLongestLaunchMs) {
      control.interrupt();
      stream.synchronize();
      throw LongKernelError(concat(stream.device().label(),
                                   " drives a display, whose watchdog a kernel of this query would "
                                   "outlast. Use a GPU without a display, or the target cpu"));
    }
    if (ms > 2) std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

TimedRows::TimedRows(const ComputeDevice& device, uint64_t firstRows, uint64_t alignment)
    : rows_(deviceOf(device).info().limitsKernelTime ? firstRows : kUnlimited),
      alignment_(alignment) {}

void TimedRows::time(uint64_t rows, FunctionRef<void()> launch) {
  if (rows_ == kUnlimited) return launch();
  constexpr double kMostGrowth = 8;
  const Stopwatch watch;
  launch();
  const double factor = std::min(kMostGrowth, kAimedLaunchMs / watch.elapsedMs());
  const auto fitting = static_cast<uint64_t>(static_cast<double>(rows) * factor);
  rows_ = std::max(alignment_, fitting / alignment_ * alignment_);
}

}  // namespace kiln
