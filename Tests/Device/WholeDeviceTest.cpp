#include <atomic>
#include <thread>

#include "Tests/Device/Fixtures.h"

namespace kiln::device {
namespace {

using RunningDevices = TargetFixture;
ON_BOTH_TARGETS(RunningDevices);

TEST_P(RunningDevices, SynchronizeWaitsForEveryStream) {
  std::atomic<int> done = 0;
  const Stream streams[] = {Stream(target()), Stream(target()), target().defaultStream(),
                            target().ambientStream()};
  for (const Stream& stream : streams) {
    stream.enqueue([&done] {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      ++done;
    });
  }
  target().synchronize();
  EXPECT_EQ(done, 4);
}

TEST_P(RunningDevices, APrivateContextRunsKernelsOfItsOwn) {
  if (!onGpu()) {
    EXPECT_ERROR(target().withPrivateContext(), UnsupportedError, "no contexts");
    return;
  }
  const Device own = target().withPrivateContext();
  EXPECT_NE(own.nativeContext(), target().nativeContext());
  EXPECT_ERROR(Device::borrowContext(), InputError, "no CUDA context");
  const Buffer values = bufferOf(own, {1, 2});
  createDeviceKernel(Module::load(own, testKernelsPtx()), "addOffset")->launch({}, {values, 2U});
  EXPECT_THAT(values, gtest::Holds<int>({8, 9}));
}

}  // namespace
}  // namespace kiln::device
