// Sessions on GPUs that are small, old, held, or drive a display, as the stand-in models them.

#include <dlfcn.h>

#include <cstdlib>

#include "Tests/Session/SessionFixture.h"
#include "Tests/StandInDriver/StandIn.h"
#include "kiln/Runtime.h"
#include "kiln/device/Device.h"

namespace kiln {
namespace {

using standin::machine;
using testing::HasSubstr;

class OtherGpus : public SessionFixture {
 protected:
  void SetUp() override {
    Dl_info library{};
    ASSERT_NE(dladdr(reinterpret_cast<void*>(&standin::canAddress), &library), 0);
    setenv("KILN_CUDA_DRIVER", library.dli_fname, 1);
    machine().driverVersion = 12080;
    device::closeUnusedGpus();
  }
  void TearDown() override {
    session = Session({.target = "cpu"});
    device::closeUnusedGpus();
    machine() = {};
  }
};

TEST_F(OtherGpus, OneThatIsTooOldOrHeldGivesTheCpuOrItsReason) {
  const std::pair<standin::Gpu, const char*> cases[] = {
      {{.computeCapability = 61}, "too old"},
      {{.mode = CU_COMPUTEMODE_EXCLUSIVE_PROCESS}, "another process"}};
  for (const auto& [gpu, reason] : cases) {
    device::closeUnusedGpus();
    machine().gpus[0] = gpu;
    EXPECT_THAT(Session().deviceName(), HasSubstr("CPU"));
    EXPECT_THAT(Session({.memoryLimitBytes = 1 << 28}).deviceName(), HasSubstr("CPU"));
    EXPECT_THAT(Session(Runtime()).deviceName(), HasSubstr("CPU"));
    EXPECT_THAT([] { Session({.target = "gpu"}); }, failsWith<DeviceError>(reason));
  }
}

TEST_F(OtherGpus, PrivateAccumulatorsTakeOnlyWhatTheCardCanSpare) {
  session = Session({.target = "cpu"});
  run("CREATE TABLE t AS SELECT i % 21 AS g, i % 3 AS h, i::INT AS x FROM range(100_000) r(i)");
  const auto planOf = [&](const char* key, const char* arch) {
    return session.explain(concat("SELECT ", key, ", count(*), sum(x) FROM t GROUP BY 1"),
                           {.arch = arch});
  };
  EXPECT_THAT(planOf("g", "sm_90"), HasSubstr("private accumulators"));
  EXPECT_THAT(planOf("g", "sm_75"), testing::Not(HasSubstr("private accumulators")));
  EXPECT_THAT(planOf("h", "sm_75"), HasSubstr("private accumulators"));
}

TEST_F(OtherGpus, WithADisplayLaunchesBeginSmallAndALongOneMovesToTheCpu) {
  const auto launchesOf = [&] {
    session = Session({.target = "gpu", .threads = 1});
    const int before = standin::record().launches;
    execute("SELECT sum(range % 7) FROM range(50_000_000)");
    return standin::record().launches - before;
  };
  const int usual = launchesOf();
  session = Session({.target = "cpu"});
  device::closeUnusedGpus();
  machine().gpus[0].drivesDisplay = true;
  EXPECT_GE(launchesOf(), usual + 2);

  machine().holdKernels = true;
  constexpr const char* kSum = "SELECT sum(range % 7) FROM range(7000)";
  EXPECT_EQ(native(kSum), "21000");
  machine().holdKernels = false;
  EXPECT_TRUE(execute(kSum).native);
}

}  // namespace
}  // namespace kiln
