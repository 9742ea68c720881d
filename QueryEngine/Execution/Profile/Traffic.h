#pragma once

#include <memory>

#include "QueryEngine/Codegen/Program.h"
#include "kiln/bench/Floor.h"

namespace kiln {

/// Makes the pipelines of `program`, before they are compiled, count what they ask of memory. That
/// slows them. A run leaves the outcome in `traffic`, so only one may go on at a time.
void countTraffic(Program& program, const std::shared_ptr<bench::QueryTraffic>& traffic);

}  // namespace kiln
