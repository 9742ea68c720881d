#pragma once

#include <thread>

#include "kiln/Session.h"

namespace kiln::tools {

/// While it lives, the status line tells what the session is doing, if that takes long.
class ShowingProgress {
 public:
  [[nodiscard]] explicit ShowingProgress(const Session& session);

 private:
  std::jthread ticker_;
};

/// The same for loads alone, with no thread that could disturb a benchmark.
void showLoadProgress(std::string_view table, uint64_t rowsDone, uint64_t rowsTotal, bool finished);

}  // namespace kiln::tools
