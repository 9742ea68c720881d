#pragma once

#include "Tests/SqlLogic/TestFile.h"
#include "Tools/Results/Compare.h"

namespace kiln::sqllogic {

/// Runs a record, and says how the outcome differs from what it expects.
tools::Difference check(Session& session, const Record& record);

/// The statements of a record. It expects something of the last; the others must succeed.
std::vector<std::string> statementsOf(const Record& record);

}  // namespace kiln::sqllogic
