#pragma once

#include <gmock/gmock.h>

#include <numeric>
#include <string_view>
#include <vector>

#include "kiln/device/DeviceKernel.h"

/// Expects `statement` to throw a `Type` whose message holds `words`.
#define EXPECT_ERROR(statement, Type, words) \
  EXPECT_THAT([&] { (void)(statement); },    \
              testing::ThrowsMessage<kiln::Type>(testing::HasSubstr(words)))

#define ON_BOTH_TARGETS(Suite)                                                                \
  INSTANTIATE_TEST_SUITE_P(                                                                   \
      , Suite, testing::Values(kiln::device::DeviceKind::Cpu, kiln::device::DeviceKind::Gpu), \
      [](const auto& test) {                                                                  \
        return test.param == kiln::device::DeviceKind::Cpu ? "Cpu" : "Gpu";                   \
      })

namespace kiln {
std::string_view testKernelsPtx();
std::string_view testKernelsFatbin();
}  // namespace kiln

namespace kiln::device {

class GpuFixture : public testing::Test {
 protected:
  void SetUp() override {
    if (const auto why = whyNoGpu()) GTEST_SKIP() << *why;
  }
  static Device gpu() { return Device::gpu(); }
  static Module testModule() { return Module::load(gpu(), testKernelsFatbin()); }
};

class TargetFixture : public testing::TestWithParam<DeviceKind> {
 protected:
  void SetUp() override {
    if (!onGpu()) return;
    if (const auto why = whyNoGpu()) GTEST_SKIP() << *why;
  }
  static bool onGpu() { return GetParam() == DeviceKind::Gpu; }
  static Device target() { return onGpu() ? Device::gpu() : Device::cpu(); }
};

inline std::vector<int> countFrom(int first, size_t count) {
  std::vector<int> values(count);
  std::iota(values.begin(), values.end(), first);
  return values;
}

inline Buffer bufferOf(const Device& device, const std::vector<int>& values, MemoryKind kind) {
  const Buffer buffer = Buffer::allocate(device, values.size() * sizeof(int), kind);
  buffer.write(values);
  return buffer;
}

inline Buffer bufferOf(const Device& device, const std::vector<int>& values) {
  return bufferOf(device, values, defaultMemoryKind(device));
}

}  // namespace kiln::device
