#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "kiln/device/Buffer.h"

namespace kiln::device {

/// Watches over one test of kernels. kiln/GTest.h ties it to GoogleTest.
///
/// A kernel that hangs or faults takes CUDA from the whole process. The supervisor then starts the
/// program again with the same arguments, and in that run `earlierFailure` says what happened, so
/// that the test can fail without running.
class Supervisor {
 public:
  /// Called from any thread.
  using Fail = std::function<void(const std::string& message)>;

  static std::optional<std::string> earlierFailure(const std::string& test);

  /// Starts the watchdog, with the seconds of KILN_TEST_TIMEOUT or else 60.
  /// @param test  A name that no other test of the program has.
  Supervisor(Device device, std::string test, Fail fail);
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  /// Waits for the device. Fails the test for each guard zone that was written, and if buffers that
  /// were allocated since the start are still alive.
  ~Supervisor();

  /// Gives the test this long from now.
  void setTimeout(double seconds);
  /// At the timeout, `stop` gets a second to end the kernels, which spares the new start.
  void onTimeout(std::function<void()> stop);

  /// Bytes of 0xFF, which as floats are NaN, between two guard zones of 64 KiB.
  /// @param name  For messages.
  Buffer allocate(size_t bytes, std::string name);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln::device
