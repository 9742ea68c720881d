#pragma once

#include <thread>

#include "kiln/Session.h"

namespace kiln::tools {

/// While it lives, Ctrl-C interrupts `session` and ends blocking reads and writes, until it is
/// acknowledged. A third press without that ends the process. Only one may exist at a time.
class CtrlCScope {
 public:
  [[nodiscard]] explicit CtrlCScope(Session& session);
  ~CtrlCScope();
  CtrlCScope(const CtrlCScope&) = delete;
  CtrlCScope& operator=(const CtrlCScope&) = delete;

 private:
  std::thread watcher_;
  void (*previousHandler_)(int) = nullptr;
};

/// @throws InterruptedError  Ctrl-C was pressed and is not yet acknowledged.
void throwIfCtrlC();

/// Returns whether Ctrl-C was pressed. It will interrupt nothing that starts after this call.
bool acknowledgeCtrlC();

}  // namespace kiln::tools
