#pragma once

#include <string>

#include "Tests/SqlLogic/TestFile.h"
#include "Tools/Results/Compare.h"

namespace kiln::sqllogic {

/// Writes each kernel of a record's queries to `folder`, as ARCH-HASH.ptx for the oldest GPU of
/// each family that gets different code, and runs its other statements. Returns what went wrong.
tools::Difference dumpPtx(Session& session, const Record& record, const std::string& testFile,
                          const std::string& folder);

}  // namespace kiln::sqllogic
