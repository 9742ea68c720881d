#pragma once

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

namespace kiln {

/// Emits a call of one of the context's `userFunctions`.
/// @throws InputError  There is none of that name and those types, or its code does not fit them.
SqlValue callUserFunction(const FunctionCall& call);

}  // namespace kiln
