#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "QueryEngine/Sql/Lexer.h"
#include "kiln/Session.h"

// Parameters become typed literals. Kernels take literals as arguments, so other values need a new
// plan but no new code, and each plan is the best for its values.

namespace kiln {

/// The statement's parameters, each once: "1", "2", ... in order, or names as they first appear.
/// @throws InputError  It has both kinds.
std::vector<std::string> parameterNames(const Tokens& tokens);

/// @throws InputError  The statement has parameters.
void requireNoParameters(const Tokens& tokens);

/// `sql` with each placeholder replaced by its value.
/// @throws InputError  A value is missing or left over.
std::string withParameters(std::string_view sql, std::span<const SqlParameter> values);

}  // namespace kiln
