#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "Tests/Device/Fixtures.h"
#include "kiln/Runtime.h"

namespace kiln {
namespace {

/// Says that it has started, and then waits for either flag: one of them in a function that it
/// calls, and one in a GPU's address space. It gives up after some seconds, so as not to hang.
constexpr const char* kWaitForFlags = R"(
  @runtime_interrupt_flag = addrspace(1) global i32 0
  @dw_abort = global i32 0

  define i32 @interrupted() {
    %flag = load volatile i32, ptr addrspacecast (ptr addrspace(1) @runtime_interrupt_flag to ptr)
    ret i32 %flag
  }

  define void @wait(ptr %started, ptr %seen, i64 %patience) {
  start:
    store volatile i32 1, ptr %started
    br label %poll
  poll:
    %turn = phi i64 [0, %start], [%next, %poll]
    %next = add i64 %turn, 1
    %interrupt = call i32 @interrupted()
    %abort = load volatile i32, ptr @dw_abort
    %twice = shl i32 %abort, 1
    %flags = or i32 %interrupt, %twice
    %raised = icmp ne i32 %flags, 0
    %tired = icmp eq i64 %turn, %patience
    %ends = or i1 %raised, %tired
    br i1 %ends, label %done, label %poll
  done:
    store i32 %flags, ptr %seen
    ret void
  })";

class ForeignKernels : public device::TargetFixture {};

TEST_P(ForeignKernels, StopWhenAFlagThatTheyPollIsRaised) {
  const Runtime runtime({.target = onGpu() ? "gpu" : "cpu", .threads = 2});
  const auto kernel = runtime.kernelFromIr(kWaitForFlags, "wait");
  const auto started = device::Buffer::allocate(runtime.device(), 4, device::MemoryKind::Pinned);
  const device::Buffer seen = device::bufferOf(runtime.device(), {0});
  const auto launch = [&] {
    const std::atomic_ref hasStarted(started.hostSpan<int>()[0]);
    hasStarted = 0;
    kernel->launch({.grid = {1}, .block = {1}},
                   {started, seen, uint64_t{1} << (onGpu() ? 24 : 36)});
    while (hasStarted == 0) std::this_thread::yield();
  };

  kernel->initializeRuntimeInterrupter();
  launch();
  kernel->interrupt();
  EXPECT_EQ(kernel->stopReason(), device::StopReason::Interrupted);
  EXPECT_EQ(seen.read<int>()[0], 1);

  kernel->resetRuntimeInterrupter();
  launch();
  kernel->abort();
  EXPECT_EQ(kernel->stopReason(), device::StopReason::Watchdog);
  EXPECT_EQ(seen.read<int>()[0], 2);
}

ON_BOTH_TARGETS(ForeignKernels);

}  // namespace
}  // namespace kiln
