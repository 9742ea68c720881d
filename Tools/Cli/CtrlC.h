#pragma once

#include "kiln/Session.h"

// Ctrl-C asks a statement to stop; SIGTERM and SIGHUP ask the same, and then the command to end.
// Where there is no session to ask, or it does not stop, the process ends by `std::quick_exit`,
// at which Kiln removes its temporary files.

namespace kiln::tools {

/// Call once, at the start.
void watchSignals();

/// While it lives, a signal interrupts `session` and ends blocking reads and writes. Only one may
/// exist at a time.
class InterruptScope {
 public:
  [[nodiscard]] explicit InterruptScope(Session& session);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;
};

/// @throws InterruptedError  A signal has come, and is not a Ctrl-C that was acknowledged.
void throwIfSignalled();

/// Returns whether Ctrl-C was pressed. It will interrupt nothing that starts after this call.
bool acknowledgeCtrlC();

/// Whether SIGTERM or SIGHUP has come.
bool mustEnd();

/// The exit status of a command that a signal has stopped: 128 and the signal's number.
int signalStatus();

}  // namespace kiln::tools
