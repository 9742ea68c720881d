#pragma once

#include <numeric>
#include <string_view>
#include <vector>

#include "kiln/GTest.h"

/// Expects `statement` to throw a `Type` whose message holds `words`.
#define EXPECT_ERROR(statement, Type, words) \
  EXPECT_THAT([&] { (void)(statement); },    \
              testing::ThrowsMessage<kiln::Type>(testing::HasSubstr(words)))

#define ON_BOTH_TARGETS(Suite) KILN_ON_TARGETS(Suite, testing::Values("cpu", "gpu"))

namespace kiln {
std::string_view testKernelsPtx();
std::string_view testKernelsFatbin();
}  // namespace kiln

namespace kiln::device {

/// With time enough for a run under a sanitizer, and no context that Kiln did not make current.
template <typename Base>
class Patient : public Base {
 protected:
  void SetUp() override {
    Base::SetUp();
    this->leaveContext();
    if (this->isReady()) this->setTimeout(1200);
  }
};

class GpuFixture : public Patient<gtest::GpuTest> {
 protected:
  static Device gpu() { return Device::gpu(); }
  static Module testModule() { return Module::load(gpu(), testKernelsFatbin()); }
};

class TargetFixture : public Patient<gtest::DeviceTest> {
 protected:
  static bool onGpu() { return GetParam() == "gpu"; }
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
