#include "Tools/Cli/CtrlC.h"

#include <semaphore.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <mutex>
#include <thread>

namespace kiln::tools {
namespace {

constexpr int kPressesToEnd = 3;
constexpr std::chrono::milliseconds kRepeatEvery{10};
constexpr int kRepeatsBeforeEnding = 300;

std::atomic<int> presses;
std::atomic<int> endingSignal;
sem_t wakeUp;  // The one way to wake a thread that a signal handler may use.
std::mutex interrupting;
Session* interruptible = nullptr;
bool hasHadSession = false;

void onSignal(int signal) {
  if (signal == SIGINT) {
    ++presses;
  } else {
    endingSignal = signal;
  }
  sem_post(&wakeUp);
}

/// Returns whether a signal is still pending.
bool heedSignal(int repeats) {
  const std::scoped_lock lock(interrupting);
  if (presses == 0 && !mustEnd()) return false;
  if (!hasHadSession || presses >= kPressesToEnd ||
      (mustEnd() && repeats >= kRepeatsBeforeEnding)) {
    std::quick_exit(signalStatus());
  }
  if (interruptible != nullptr) interruptible->interrupt();
  return true;
}

[[noreturn]] void watch() {
  while (true) {
    sem_wait(&wakeUp);
    // An interrupt reaches only the calls that are running, and one may be just about to start.
    for (int repeats = 0; heedSignal(repeats); repeats += mustEnd() ? 1 : 0) {
      std::this_thread::sleep_for(kRepeatEvery);
    }
  }
}

}  // namespace

void watchSignals() {
  sem_init(&wakeUp, 0, 0);
  std::thread(watch).detach();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (signal == SIGHUP && action.sa_handler == SIG_IGN) continue;  // Under nohup.
    action = {};  // Without SA_RESTART, so that a blocked read or write returns.
    action.sa_handler = onSignal;
    sigaction(signal, &action, nullptr);
  }
}

InterruptScope::InterruptScope(Session& session) {
  const std::scoped_lock lock(interrupting);
  interruptible = &session;
  hasHadSession = true;
}

InterruptScope::~InterruptScope() {
  const std::scoped_lock lock(interrupting);
  interruptible = nullptr;
}

void throwIfSignalled() {
  if (presses > 0 || mustEnd()) throw InterruptedError("Interrupted");
}

bool acknowledgeCtrlC() {
  const std::scoped_lock lock(interrupting);
  return presses.exchange(0) > 0;
}

bool mustEnd() { return endingSignal != 0; }

int signalStatus() { return 128 + (mustEnd() ? endingSignal.load() : SIGINT); }

}  // namespace kiln::tools
