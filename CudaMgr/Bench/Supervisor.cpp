#include "kiln/device/Supervisor.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "CudaMgr/Bench/Sweep.h"
#include "CudaMgr/Cuda/Image.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"
#include "kiln/bench/Report.h"

namespace kiln::device {
namespace {

constexpr size_t kGuardBytes = 64 * kKiB;
constexpr uint8_t kGuardValue = 0xA5;
/// Holds each test that ended an earlier run of this program, and then its message.
constexpr const char* kLostTests = "KILN_LOST_TESTS";
constexpr char kSeparator = '\x1f';

std::string lostTests() {
  const char* text = secure_getenv(kLostTests);
  return text == nullptr ? "" : text;
}

/// Replacing the process ends its kernels, and gives it CUDA anew.
[[noreturn]] void startAgainWithout(const std::string& test, const std::string& message) {
  std::fflush(stdout);
  std::fprintf(stderr,
               "\n%s: %s\nStarting the tests again; that one will fail without running.\n\n",
               test.c_str(), message.c_str());
  std::vector<std::string> words = bench::splitAt(readFile("/proc/self/cmdline"), '\0');
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.back() = nullptr;  // What follows the last word's zero.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the other threads are about to end.
  setenv(kLostTests, concat(lostTests(), test, kSeparator, message, kSeparator).c_str(), 1);
  execv("/proc/self/exe", arguments.data());
  std::perror("Cannot start the tests again");
  std::_Exit(EXIT_FAILURE);
}

double defaultTestSeconds() {
  const char* given = secure_getenv("KILN_TEST_TIMEOUT");
  const std::string_view text = given == nullptr ? "60" : given;
  double seconds = 0;
  if (std::from_chars(text.begin(), text.end(), seconds).ptr != text.end() || !(seconds > 0)) {
    throw InputError(concat("KILN_TEST_TIMEOUT must be a number of seconds, not '", text, "'"));
  }
  return seconds;
}

uint64_t bytesInUse(const Device& device) {
  const MemoryUse use = device.memoryUse();
  return use.deviceBytes + use.hostBytes;
}

}  // namespace

struct Supervisor::State {
  using Clock = std::chrono::steady_clock;

  void watch() {
    std::unique_lock lock(mutex);
    while (!ended && Clock::now() < deadline) changed.wait_until(lock, Clock::time_point(deadline));
    if (ended) return;
    const std::string late =
        concat("The test has not ended after ", bench::formatTime(seconds * 1000), ": a kernel on ",
               device.label(), " seems to hang. setTimeout or KILN_TEST_TIMEOUT gives it longer");
    if (stop) stop();
    if (!stop || !changed.wait_for(lock, std::chrono::seconds(1), [this] { return ended; }))
      startAgainWithout(test, late);
    fail(late);
  }

  void checkGuards(const std::string& name, const Buffer& whole) const {
    for (const bool isAfter : {true, false}) {
      std::vector<uint8_t> zone =
          whole.slice(isAfter ? whole.size() - kGuardBytes : 0, kGuardBytes).read<uint8_t>();
      if (!isAfter) std::ranges::reverse(zone);
      const auto isWritten = [](uint8_t byte) { return byte != kGuardValue; };
      const auto count = std::ranges::count_if(zone, isWritten);
      if (count == 0) continue;
      const size_t gap = std::ranges::find_if(zone, isWritten) - zone.begin();
      const size_t bytes = whole.size() - 2 * kGuardBytes;
      fail(concat("A write ", isAfter ? "past the end" : "before the start", " of ", name,
                  ", which has ", bytes, " bytes: ", count, " changed, the nearest at offset ",
                  isAfter ? concat(bytes + gap) : concat('-', gap + 1)));
    }
  }

  const Device device;
  const std::string test;
  const Fail fail;
  const uint64_t bytesAtStart = bytesInUse(device);
  std::vector<std::pair<std::string, Buffer>> guarded;

  std::mutex mutex;
  std::condition_variable changed;
  double seconds = 0;
  Clock::time_point deadline;
  std::function<void()> stop;
  bool ended = false;
  std::thread watchdog;
};

std::optional<std::string> Supervisor::earlierFailure(const std::string& test) {
  const std::vector<std::string> fields = bench::splitAt(lostTests(), kSeparator);
  for (size_t i = 0; i + 1 < fields.size(); i += 2) {
    if (fields[i] == test) return fields[i + 1];
  }
  return std::nullopt;
}

Supervisor::Supervisor(Device device, std::string test, Fail fail)
    : state_(std::make_unique<State>(std::move(device), std::move(test), std::move(fail))) {
  setTimeout(defaultTestSeconds());
  state_->watchdog = std::thread([state = state_.get()] { state->watch(); });
}

Supervisor::~Supervisor() {
  State& state = *state_;
  try {
    state.device.synchronize();
    for (const auto& [name, whole] : state.guarded) state.checkGuards(name, whole);
    {
      const std::scoped_lock lock(state.mutex);
      state.ended = true;
    }
    state.changed.notify_all();
    state.watchdog.join();
    state.stop = nullptr;
    state.guarded.clear();
    if (const uint64_t now = bytesInUse(state.device); now > state.bytesAtStart) {
      state.fail(concat("A leak: ", now - state.bytesAtStart, " bytes of buffers on ",
                        state.device.label(), " outlive the test"));
    }
  } catch (const Error& error) {
    startAgainWithout(state.test, error.what());
  }
}

void Supervisor::setTimeout(double seconds) {
  if (!(seconds > 0)) throw InputError("A timeout must be above 0");
  constexpr double kYear = 3e7;
  const std::scoped_lock lock(state_->mutex);
  state_->seconds = seconds;
  state_->deadline =
      State::Clock::now() + std::chrono::duration_cast<State::Clock::duration>(
                                std::chrono::duration<double>(std::min(seconds, kYear)));
  state_->changed.notify_all();
}

void Supervisor::onTimeout(std::function<void()> stop) {
  const std::scoped_lock lock(state_->mutex);
  state_->stop = std::move(stop);
}

Buffer Supervisor::allocate(size_t bytes, std::string name) {
  checkSize(bytes);
  const Buffer whole = Buffer::allocate(state_->device, bytes + 2 * kGuardBytes);
  Buffer inner = whole.slice(kGuardBytes, bytes);
  const Stream stream = state_->device.defaultStream();
  stream.fill(whole, kGuardValue);
  stream.fill(inner, 0xFF);
  stream.synchronize();
  const std::scoped_lock lock(state_->mutex);
  state_->guarded.emplace_back(std::move(name), whole);
  return inner;
}

}  // namespace kiln::device
