#include "Tools/Cli/CtrlC.h"

#include <semaphore.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <mutex>

#include "Tools/Cli/Commands.h"

namespace kiln::tools {
namespace {

std::atomic<int> presses;
std::atomic<bool> isClosing;
sem_t wakeUp;  // The one way to wake a thread that a signal handler may use.
std::mutex interrupting;

void onSignal(int) {
  if (++presses >= 3) _exit(kInterrupted);
  sem_post(&wakeUp);
}

bool interruptIfPressed(Session& session) {
  const std::scoped_lock lock(interrupting);
  if (presses == 0 || isClosing) return false;
  session.interrupt();
  return true;
}

void watch(Session& session) {
  while (!isClosing) {
    sem_wait(&wakeUp);
    // An interrupt reaches only the calls that are running, and one may be just about to start.
    while (interruptIfPressed(session)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

}  // namespace

CtrlCScope::CtrlCScope(Session& session) {
  sem_init(&wakeUp, 0, 0);
  isClosing = false;
  watcher_ = std::thread(watch, std::ref(session));

  struct sigaction action{};  // Without SA_RESTART, so that a blocked read or write returns.
  struct sigaction previous{};
  action.sa_handler = onSignal;
  sigaction(SIGINT, &action, &previous);
  previousHandler_ = previous.sa_handler;
}

CtrlCScope::~CtrlCScope() {
  std::signal(SIGINT, previousHandler_);
  isClosing = true;
  sem_post(&wakeUp);
  watcher_.join();
  sem_destroy(&wakeUp);
}

void throwIfCtrlC() {
  if (presses > 0) throw InterruptedError("Interrupted");
}

bool acknowledgeCtrlC() {
  const std::scoped_lock lock(interrupting);
  return presses.exchange(0) > 0;
}

}  // namespace kiln::tools
