#pragma once

#include <string>

#include "QueryEngine/Plan/Expr.h"

namespace kiln {

/// SQL for `expr`, with what `column` gives in place of each column.
/// @throws UnsupportedError  It holds a cast to a type that Kiln can only name.
std::string toSql(const Expr& expr, FunctionRef<std::string(const Expr&)> column);

}  // namespace kiln
