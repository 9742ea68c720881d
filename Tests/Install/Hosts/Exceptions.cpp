// A host that relies on its C++ runtime while Kiln throws. It prints what it sees.

#include <kiln/Error.h>
#include <kiln/Session.h>
#include <kiln/device/Device.h>
#include <kiln/device/Stream.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <thread>

namespace {

struct Guard {
  ~Guard() { std::printf("unwinding %d\n", std::uncaught_exceptions()); }
};

struct HostError {
  int code;
};

void describe(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::runtime_error& error) {
    std::puts(dynamic_cast<const kiln::InputError*>(&error) != nullptr ? "input" : "other");
  }
}

}  // namespace

int main() {
  kiln::Session session({.target = "cpu", .threads = 2});
  std::exception_ptr kept;
  try {
    const Guard guard;
    session.execute("FROM nowhere");
  } catch (const kiln::Error&) {
    kept = std::current_exception();
  }
  std::thread(describe, kept).join();

  // Kiln catches this on a thread of its own, and throws it again here.
  const kiln::device::Stream stream(kiln::device::Device::cpu(1));
  try {
    stream.enqueue([] { throw HostError{7}; });
    const Guard guard;
    stream.synchronize();
  } catch (const HostError& error) {
    std::printf("host's %d\n", error.code);
  }
  std::printf("uncaught %d, current %d\n", std::uncaught_exceptions(),
              static_cast<int>(std::current_exception() != nullptr));

  std::set_terminate([] {
    std::fputs("terminating for ", stdout);
    describe(std::current_exception());
    std::fflush(stdout);
    std::_Exit(0);
  });
  session.execute("FROM nowhere");
  return 1;
}
