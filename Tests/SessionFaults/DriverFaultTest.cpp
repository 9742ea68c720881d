// Sessions on the stand-in driver. It runs no kernel, so a query there gives no rows.

#include <dlfcn.h>

#include <chrono>
#include <cstdlib>

#include "Examples/ArrowColumns.h"
#include "Shared/Forced.h"
#include "Tests/Session/SessionFixture.h"
#include "Tests/StandInDriver/StandIn.h"
#include "kiln/Runtime.h"
#include "kiln/device/Device.h"

namespace kiln {
namespace {

using standin::machine;
using standin::record;
using testing::HasSubstr;

constexpr const char* kQuery =
    "SELECT a.s, count(*) FROM t a JOIN t b ON a.h = b.h WHERE b.i < 3 GROUP BY a.s ORDER BY 1";

class DriverFaultTest : public SessionFixture {
 protected:
  void open(const char* target) {
    Dl_info library{};
    ASSERT_NE(dladdr(reinterpret_cast<void*>(&standin::canAddress), &library), 0);
    setenv("KILN_CUDA_DRIVER", library.dli_fname, 1);
    machine().driverVersion = 12080;  // Such a driver gets PTX, and no compressed fatbin.
    session = Session({.target = target, .threads = 1});
    run("CREATE TABLE t AS SELECT i, hash(i) AS h, 's' || i % 2 AS s FROM range(5000) r(i)");
  }
  void TearDown() override { machine() = {}; }

  void forgetColumns() { run("UPDATE t SET i = 0 WHERE false"); }

  static void breakGpu() {
    machine() = {.failFrom = 1, .failTo = UINT64_MAX, .failure = CUDA_ERROR_ILLEGAL_ADDRESS};
  }
};

TEST_F(DriverFaultTest, EachFailingCallIsATypedErrorAndTheNextQueryWorks) {
  open("gpu");
  execute(kQuery);
  forgetColumns();
  const auto bytesInUse = [] { return device::Device::gpu(0).memoryUse().deviceBytes; };
  const uint64_t idleBytes = bytesInUse();
  const uint64_t before = record().calls;
  execute(kQuery);
  const uint64_t calls = record().calls - before;

  uint64_t errors = 0;
  for (uint64_t failing = 1; failing <= calls; ++failing) {
    for (const CUresult failure : {CUDA_ERROR_UNKNOWN, CUDA_ERROR_OUT_OF_MEMORY}) {
      SCOPED_TRACE(concat("call ", failing, " fails with ", static_cast<int>(failure)));
      forgetColumns();
      ASSERT_LE(bytesInUse(), idleBytes);
      const uint64_t number = record().calls + failing;
      machine() = {.failFrom = number, .failTo = number, .failure = failure};
      try {
        execute(kQuery);
      } catch (const DeviceError&) {
        ++errors;
      } catch (const OutOfMemoryError&) {
        ++errors;
      }
      machine() = {};
      ASSERT_TRUE(execute(kQuery).native);
    }
  }
  EXPECT_GT(errors,
            calls / 4);  // A release may fail quietly, and a lack of memory is worked around.
  EXPECT_THAT(record().misuses, testing::IsEmpty());
}

TEST_F(DriverFaultTest, SoIsEachOfAStream) {
  open("gpu");
  force("short_ranges");
  const auto drain = [&] { return session.stream("SELECT i + 1 FROM t").more; };
  const auto readAll = [&] {
    if (const auto more = drain()) more->computeAll();
  };
  ASSERT_EQ(drain()->totalRows(), 5000);
  readAll();
  const uint64_t idleBytes = device::Device::gpu(0).memoryUse().deviceBytes;
  const uint64_t before = record().calls;
  readAll();
  uint64_t errors = 0;
  for (uint64_t failing = record().calls - before; failing > 0; --failing) {
    const uint64_t number = record().calls + failing;
    machine() = {.failFrom = number, .failTo = number, .failure = CUDA_ERROR_UNKNOWN};
    try {
      readAll();
    } catch (const DeviceError&) {
      ++errors;
    }
    machine() = {};
    readAll();
    ASSERT_LE(device::Device::gpu(0).memoryUse().deviceBytes, idleBytes);
  }
  force("");
  EXPECT_GT(errors, 2U);
  EXPECT_THAT(record().misuses, testing::IsEmpty());
}

TEST_F(DriverFaultTest, AFatalErrorIsReportedOnAChosenGpu) {
  open("gpu");
  execute(kQuery);
  breakGpu();
  EXPECT_THAT([&] { execute(kQuery); }, failsWith<DeviceError>("cannot use the GPU again"));
  EXPECT_THAT(session.deviceName(), HasSubstr("GPU"));
}

TEST_F(DriverFaultTest, AutoStartsNoGpuForASmallQuery) {
  open("auto");
  const uint64_t before = record().calls;
  EXPECT_THAT(execute("SELECT count(*) FROM t WHERE i < 3").device, HasSubstr("CPU"));
  EXPECT_EQ(record().calls, before);
}

TEST_F(DriverFaultTest, AutoMovesToTheGpuOnceTheCpuHasBeenBusy) {
  open("auto");
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  std::string device;
  // Each text is planned anew, but needs no new kernel.
  for (int i = 0; !device.starts_with("GPU") && std::chrono::steady_clock::now() < end; ++i) {
    device = execute(concat("SELECT sum(range % 7) FROM range(2_000_000) -- ", i)).device;
  }
  EXPECT_THAT(device, HasSubstr("GPU"));
}

TEST_F(DriverFaultTest, AutoWaitsForTheGpuOnlyForALongQuery) {
  for (const char* brief :
       {"SELECT sum(range % 7) FROM range(70_000_000)", "FROM range(1_000_000_000_000) LIMIT 3"}) {
    open("auto");
    EXPECT_THAT(execute(brief).device, HasSubstr("CPU")) << brief;
  }
  open("auto");
  EXPECT_THAT(execute("SELECT sum(range % 7) FROM range(7_000_000_000)").device, HasSubstr("GPU"));
}

TEST_F(DriverFaultTest, AutoGoesOnWithTheCpuAfterAFatalError) {
  open("auto");
  execute(kQuery);
  ASSERT_THAT(session.deviceName(), HasSubstr("GPU"));
  breakGpu();
  EXPECT_EQ(native(kQuery), "s0,2 | s1,1");
  EXPECT_THAT(session.deviceName(), HasSubstr("CPU"));
  EXPECT_THAT(Session().deviceName(), HasSubstr("CPU"));
}

TEST_F(DriverFaultTest, ColumnsThatOnlyTheLostGpuHadAreReadAgain) {
  open("auto");
  const std::string file = quoteString(std::string(folder / "t.parquet"));
  run("COPY t TO " + file);
  ASSERT_THAT(session.deviceName(), HasSubstr("GPU"));
  force("device_loads strict_loads");
  execute("SELECT sum(i) FROM " + file);
  force("");
  breakGpu();
  EXPECT_EQ(native("SELECT sum(i) FROM " + file), "12497500");
}

TEST_F(DriverFaultTest, SoDoesARuntime) {
  open("cpu");
  const Runtime runtime({.threads = 1});
  ASSERT_THAT(Session(runtime).deviceName(), HasSubstr("GPU"));
  runtime.registerTable("t", example::Batch().add("x", std::vector{1, 2, 3}));
  const PreparedPlan plan = runtime.prepare(runtime.scan("t").filter(dsl::col("x") > 1));
  breakGpu();
  EXPECT_EQ(plan.run().profile.rows, 2);
  EXPECT_THAT(Session(runtime).deviceName(), HasSubstr("CPU"));
}

}  // namespace
}  // namespace kiln
