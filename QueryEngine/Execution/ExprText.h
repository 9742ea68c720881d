#pragma once

#include <string>

#include "QueryEngine/Plan/Plan.h"

namespace kiln {

/// An expression of the plan for a message, close to how its user wrote it: a column that has no
/// name of its own is spelled out.
std::string textForUser(const Expr& expr, const Plan& plan);

}  // namespace kiln
