#pragma once

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"

// Steps that functions on plain strings share. None of their strings may be NULL.

namespace kiln {

/// A new string of `length` bytes, for the caller to fill.
SqlValue allocateString(const FunctionCall& call, const Bounded& length, bool ascii);

/// Room for so many kI32.
Value allocateWords(const FunctionCall& call, const Bounded& count);

/// The strings one after another.
SqlValue concatenate(const FunctionCall& call, const std::vector<SqlValue>& parts);

}  // namespace kiln
