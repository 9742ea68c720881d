#pragma once

#include <string>

#include "QueryEngine/Codegen/Program.h"
#include "QueryEngine/Plan/Plan.h"

namespace kiln {

/// The message of the error that `control` reports, with the expression and the values at fault.
std::string describeFailure(const Failure& failure, const ControlBlock& control, Queue& queue,
                            const Plan& plan);

}  // namespace kiln
