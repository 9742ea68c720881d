#pragma once

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

namespace kiln {

/// The value of `dispatch`, or DuckDB's for a row that it refuses.
/// @param args  The parts of `expr` whose values `call` has.
/// @param isTried  Something around it makes an error NULL.
SqlValue delegatingRefusals(const FunctionCall& call, const Expr& expr,
                            std::span<const ExprPtr> args, bool isTried,
                            FunctionRef<SqlValue()> dispatch);

}  // namespace kiln
