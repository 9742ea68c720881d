#pragma once

#include "QueryEngine/Codegen/Program.h"
#include "QueryEngine/Storage/ForeignEvaluator.h"

namespace kiln {

/// Hands the arguments to `evaluator`, a share on each thread, and fills the arrays of the results.
void evaluateRows(const DelegatedRows& work, ForeignEvaluator& evaluator, Frame& frame);

}  // namespace kiln
