#pragma once

#include <string>
#include <string_view>

#include "QueryEngine/Plan/Expr.h"

namespace kiln {

/// SQL for `expr`, with `column` in place of each column that it refers to.
/// @throws UnsupportedError  It holds a cast to a type that Kiln can only name.
std::string toSql(const Expr& expr, std::string_view column);

}  // namespace kiln
