// A test after which every call of the driver fails, as when a kernel has faulted.

#include "Tests/StandInDriver/StandIn.h"
#include "kiln/GTest.h"

namespace {

using Kit = kiln::gtest::GpuTest;

TEST_F(Kit, Fault) {
  kiln::standin::machine() = {
      .failFrom = 1, .failTo = UINT64_MAX, .failure = CUDA_ERROR_ILLEGAL_ADDRESS};
}

TEST_F(Kit, PassesLast) { EXPECT_THAT(upload<int>({1}), kiln::gtest::Holds<int>({1})); }

}  // namespace
