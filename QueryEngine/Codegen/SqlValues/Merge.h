#pragma once

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

namespace kiln {

/// One of two values of the same type, without a branch.
SqlValue choose(ValueContext& context, const Bool& condition, const SqlValue& ifTrue,
                const SqlValue& ifFalse);

/// Runs `body` only where `condition` holds. Elsewhere the result is arbitrary, whatever its facts
/// say, except that a code is one of its dictionary's.
SqlValue computeIf(const Bool& condition, FunctionRef<SqlValue()> body);

}  // namespace kiln
