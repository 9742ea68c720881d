#pragma once

#include "QueryEngine/Codegen/SqlValues/RegexSyntax.h"
#include "QueryEngine/Codegen/SqlValues/ValueContext.h"

namespace kiln {

/// Emits the upper or the lower case of a kI32 code point, as DuckDB has it.
Value changeCaseOf(ValueContext& context, const Value& point, bool toUpper);

/// Adds what equals one of `characters` but for its case.
RegexNode::Characters inAllCases(const RegexNode::Characters& characters);

/// The characters of a general category, such as "Lu" or "L", or of a script, such as "Greek". None
/// for another name.
RegexNode::Characters unicodeClass(std::string_view name);

}  // namespace kiln
