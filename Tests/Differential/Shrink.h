#pragma once

#include <functional>

#include "Tests/Differential/Case.h"

namespace kiln::differential {

/// A small case that still `fails`: less SQL, fewer tables, columns and rows, and less forced.
Case shrink(Case failing, const std::function<bool(const Case&)>& fails);

}  // namespace kiln::differential
