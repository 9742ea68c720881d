#pragma once

#include "Tools/Cli/StatementRunner.h"

namespace kiln::tools {

/// Runs what the user types until they leave. Errors are shown and end nothing.
void runPrompt(Session& session, StatementRunner& runner);

}  // namespace kiln::tools
