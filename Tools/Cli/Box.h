#pragma once

#include "Tools/Cli/Formats.h"

namespace kiln::tools {

/// Prints a result for people to read: as a table with lines around it, or with a field on each
/// line if the format is "line" or a terminal is too narrow.
void printBox(Session& session, Result result, const PrintOptions& options);

}  // namespace kiln::tools
