#pragma once

#include "QueryEngine/Engine/Engine.h"
#include "kiln/UserCode.h"

namespace kiln {

/// Generates code for a plan, as far as `stage`, for the errors that this throws.
void rehearse(Engine& engine, ExplainStage stage, FunctionRef<QueryInput()> input);

/// Parses the types, and compiles a call for the engine's device.
/// @throws InputError, UnsupportedError  See `Runtime::registerFunction`.
UserFunctionPtr checkUserCode(Engine& engine, const BitcodeFunction& function);
UserFunctionPtr checkUserCode(Engine& engine, const BitcodeAggregate& aggregate);

}  // namespace kiln
