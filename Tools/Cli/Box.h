#pragma once

#include "Tools/Cli/Formats.h"

namespace kiln::tools {

/// Prints a result as a table with lines around it, for people to read.
void printBox(Session& session, Result result, const PrintOptions& options);

}  // namespace kiln::tools
