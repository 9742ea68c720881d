#pragma once

#include <span>

#include "QueryEngine/Codegen/Program.h"

namespace kiln {

/// Puts a run's parameters in their slots.
/// @throws InputError  The program uses one that is missing, NULL or of another kind.
void setParameters(const Program& program, std::span<const Scalar> values, Frame& frame);

}  // namespace kiln
