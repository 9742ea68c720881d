#include <kiln/GTest.h>

#include "Scale.cuh"

using Scale = kiln::gtest::DeviceTest;

TEST_P(Scale, DoublesEachValue) {
  const auto in = upload<float>({1, 2, 3});
  const auto out = allocate<float>(3);
  scale<float><<<1, 32>>>(out.devicePointer<float>(), in.devicePointer<float>(), 2, 3);
  EXPECT_THAT(out, kiln::gtest::Holds<float>({2, 4, 6}));
}

KILN_ON_EACH_GPU(Scale);
