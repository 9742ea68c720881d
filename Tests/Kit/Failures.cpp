// Tests that go wrong in each way that kiln::gtest catches, among some that do not.

#include <chrono>
#include <thread>

#include "kiln/GTest.h"

namespace kiln {
std::string_view testKernelsPtx();
}

namespace {

using namespace kiln::device;
using kiln::gtest::Holds;

/// As their namesakes in Tests/Device/Kernels.cu.
void addOffset(const uint64_t* arguments, const HostWorker* worker) {
  for (uint64_t i = worker->index; i < arguments[1]; i += worker->count)
    reinterpret_cast<int*>(arguments[0])[i] += 7;
}
void spinDeaf(const uint64_t*, const HostWorker*) {
  std::this_thread::sleep_for(std::chrono::seconds(5));
}
void spin(const uint64_t*, const HostWorker* worker) {
  while (!worker->shouldStop()) std::this_thread::yield();
}

class Kit : public kiln::gtest::DeviceTest {
 protected:
  std::shared_ptr<DeviceKernel> kernel(const char* name, HostFunction onHost) const {
    if (!onGpu()) return createDeviceKernel(device(), onHost, name);
    return createDeviceKernel(Module::load(device(), kiln::testKernelsPtx()), name);
  }
  Buffer added(size_t size, unsigned count, ptrdiff_t shift = 0) {
    Buffer values = upload(std::vector(size, 1));
    kernel("addOffset", addOffset)->launch({}, {values.devicePointer<int>() + shift, count});
    return values;
  }
};
KILN_ON_EACH_DEVICE(Kit);

TEST_P(Kit, PassesFirst) { EXPECT_THAT(added(2, 2), Holds<int>({8, 8})); }

TEST_P(Kit, WrongValue) { EXPECT_THAT(added(100'000, 99'998), Holds(std::vector(100'000, 8))); }

TEST_P(Kit, PastTheEnd) { added(10, 12); }

TEST_P(Kit, BeforeTheStart) { added(10, 2, -1); }

TEST_P(Kit, Leak) { static const Buffer kept = Buffer::allocate(device(), 1000); }

TEST_P(Kit, HangThatCanBeStopped) {
  const auto spinning = kernel("spin", spin);
  spinning->initializeRuntimeInterrupter();
  onTimeout([spinning] { spinning->interrupt(); });
  spinning->launch({}, {allocate<unsigned>(1)});
  setTimeout(0.05);
}

TEST_P(Kit, Hang) {
  kernel("spinDeaf", spinDeaf)->launch({}, {});
  setTimeout(0.05);
  device().synchronize();
}

TEST_P(Kit, PassesLast) { EXPECT_THAT(added(2, 1), Holds<int>({8, 1})); }

}  // namespace
