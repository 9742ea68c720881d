#pragma once

#include <gmock/gmock.h>

#include <cctype>
#include <cstdlib>
#include <optional>
#include <ostream>
#include <source_location>
#include <string>
#include <vector>

#include "kiln/device/Compare.h"
#include "kiln/device/DeviceKernel.h"
#include "kiln/device/Supervisor.h"

// Fixtures and matchers for tests of kernels: kiln::gtest.

/// Runs the `TEST_P`s of a `DeviceTest` on each GPU, as Suite.Name/Gpu0 and so on.
#define KILN_ON_EACH_GPU(Suite) \
  KILN_ON_TARGETS(Suite, ::testing::ValuesIn(::kiln::gtest::targets(false)))
/// The same, and on the CPU.
#define KILN_ON_EACH_DEVICE(Suite) \
  KILN_ON_TARGETS(Suite, ::testing::ValuesIn(::kiln::gtest::targets(true)))
/// The same for some, such as `::testing::Values("cpu", "gpu")`.
#define KILN_ON_TARGETS(Suite, generator) \
  INSTANTIATE_TEST_SUITE_P(, Suite, generator, ::kiln::gtest::nameOfTarget)

namespace kiln::device {

inline void PrintTo(const Buffer& buffer, std::ostream* out) {
  *out << "a buffer of " << buffer.size() << " bytes";
}

}  // namespace kiln::device

namespace kiln::gtest {

/// A test on GPU 0, whose context is current. Without a GPU it is skipped with the reason, or
/// fails if KILN_REQUIRE_GPU is set. A hang, a fault, a write to a guard zone and a leak of buffers
/// each fail it: see `device::Supervisor`. A `SetUp` of your own must call this one first, and
/// return unless `isReady`.
class GpuTest : public ::testing::Test {
 protected:
  void SetUp() override {
    const ::testing::TestInfo& test = *::testing::UnitTest::GetInstance()->current_test_info();
    const std::string name = std::string(test.test_suite_name()) + '.' + test.name();
    if (const auto failure = device::Supervisor::earlierFailure(name))
      GTEST_FAIL_AT(test.file(), test.line()) << *failure;
    try {
      device_ = device::Device::forTarget(targetName());
    } catch (const DeviceError& error) {
      if (std::getenv("KILN_REQUIRE_GPU") != nullptr) GTEST_FAIL() << error.what();
      GTEST_SKIP() << error.what();
    }
    scope_.emplace(*device_);
    supervisor_.emplace(*device_, name, [&test](const std::string& message) {
      ADD_FAILURE_AT(test.file(), test.line()) << message;
    });
  }
  bool isReady() const { return supervisor_.has_value(); }

  /// See `Device::forTarget`.
  virtual std::string targetName() const { return "gpu"; }
  const device::Device& device() const { return device_.value(); }
  bool onGpu() const { return device().info().kind == device::DeviceKind::Gpu; }

  /// Between guard zones, and with every byte 0xFF, so that a float which is never written is NaN.
  template <typename T>
  device::Buffer allocate(size_t count,
                          std::source_location where = std::source_location::current()) {
    return supervisor_.value().allocate(
        count * sizeof(T),
        "the buffer from " + std::string(where.file_name()) + ':' + std::to_string(where.line()));
  }
  /// Between guard zones too.
  template <typename T>
  device::Buffer upload(const std::vector<T>& values,
                        std::source_location where = std::source_location::current()) {
    device::Buffer buffer = allocate<T>(values.size(), where);
    buffer.write(values);
    return buffer;
  }

  /// Restores the context that was current before, for code that must choose its own.
  void leaveContext() { scope_.reset(); }

  void setTimeout(double seconds) { supervisor_.value().setTimeout(seconds); }
  /// `stop` may be called after the test's body has returned, so it must own what it uses.
  void onTimeout(std::function<void()> stop) { supervisor_.value().onTimeout(std::move(stop)); }

 private:
  std::optional<device::Device> device_;
  std::optional<device::DeviceScope> scope_;
  /// It checks when it ends, which is after the members of your fixture.
  std::optional<device::Supervisor> supervisor_;
};

/// The same on the device that the test's parameter names.
class DeviceTest : public GpuTest, public ::testing::WithParamInterface<std::string> {
 protected:
  std::string targetName() const override { return GetParam(); }
};

/// With no GPU it still names one, so that its tests are seen to be skipped.
inline std::vector<std::string> targets(bool withCpu) {
  std::vector<std::string> names{"gpu:0"};
  for (size_t i = 1, count = device::listGpus().size(); i < count; ++i)
    names.push_back("gpu:" + std::to_string(i));
  if (withCpu) names.emplace_back("cpu");
  return names;
}

inline std::string nameOfTarget(const ::testing::TestParamInfo<std::string>& test) {
  std::string name = test.param.starts_with("cpu") ? "C" : "G";
  for (const char c : test.param.substr(1)) {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0) name += c;
  }
  return name;
}

class BufferMatcher {
 public:
  using is_gtest_matcher = void;

  BufferMatcher(device::Elements expected, double tolerance)
      : expected_(std::move(expected)), tolerance_(tolerance) {}

  bool MatchAndExplain(const device::Buffer& actual, std::ostream* out) const {
    device::Buffer expected = expected_.buffer;
    if (actual.size() != expected.size()) return false;
    const device::Device& device = actual.device();
    device.synchronize();
    if (expected.device() != device) {
      expected.device().synchronize();
      expected = device::Buffer::allocate(device, actual.size());
      copy(expected, expected_.buffer);
    }
    const auto difference =
        device::Comparer(device).compare({actual, expected_.type}, expected, tolerance_);
    if (difference && out != nullptr) *out << "in which " << difference->text;
    return !difference;
  }
  void DescribeTo(std::ostream* out) const {
    *out << "holds the expected " << expected_.buffer.size() << " bytes";
    if (tolerance_ > 0) *out << ", with a tolerance of " << tolerance_;
  }
  void DescribeNegationTo(std::ostream* out) const {
    DescribeTo(&(*out << "does not match one that "));
  }

 private:
  device::Elements expected_;
  double tolerance_;
};

/// Matches a buffer that holds the same elements, once all work of its device has ended. They are
/// compared on the device.
/// @param tolerance  For floats: this share of the expected value, or of 1 if that is larger.
inline BufferMatcher Holds(device::Buffer expected, device::ElementType type,
                           double tolerance = 0) {
  return {{std::move(expected), type}, tolerance};
}
template <typename T>
BufferMatcher Holds(device::Buffer expected, double tolerance = 0) {
  return Holds(std::move(expected), device::elementTypeOf<T>(), tolerance);
}
/// @param type  For such as `__half` and `__nv_bfloat16`.
template <typename T>
BufferMatcher Holds(const std::vector<T>& expected, device::ElementType type,
                    double tolerance = 0) {
  const auto buffer = device::Buffer::allocate(device::Device::cpu(), expected.size() * sizeof(T));
  buffer.write(0, expected.data(), buffer.size());
  return Holds(buffer, type, tolerance);
}
template <typename T>
BufferMatcher Holds(const std::vector<T>& expected, double tolerance = 0) {
  return Holds(expected, device::elementTypeOf<T>(), tolerance);
}

}  // namespace kiln::gtest
