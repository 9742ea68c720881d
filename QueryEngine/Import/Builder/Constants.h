#pragma once

#include <string_view>

#include "QueryEngine/Plan/Expr.h"

namespace kiln {

/// Null if the text is not such a constant.
ExprPtr decimalLiteral(std::string_view digits);
ExprPtr dateLiteral(std::string_view text);

/// The same constant in another type, if that holds it exactly or is a float. Otherwise null.
ExprPtr convertLiteral(const Expr& constant, const Type& type);

}  // namespace kiln
