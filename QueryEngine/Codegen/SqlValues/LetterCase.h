#pragma once

#include "QueryEngine/Codegen/SqlValues/ValueContext.h"

namespace kiln {

/// Emits the upper or the lower case of a kI32 code point, as DuckDB has it.
Value changeCaseOf(ValueContext& context, const Value& point, bool toUpper);

}  // namespace kiln
