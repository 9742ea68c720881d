#pragma once

#include <optional>
#include <span>

#include "QueryEngine/Plan/Expr.h"

// DuckDB's rules for implicit casts.

namespace kiln {

struct TypedOperand {
  ExprPtr expr;
  bool adapts = false;  ///< A bare NULL, integer or string, which takes the type of what it meets.

  const Type& type() const { return expr->type; }
};

/// The DECIMAL that holds every value of an integer type, as far as 38 digits do.
Type asDecimal(const Type& type);

/// The type to which all are cast where they meet, if there is one.
std::optional<Type> commonType(std::span<const TypedOperand> operands);

bool castsImplicitly(const TypedOperand& operand, const Type& type);

/// The cast of a literal is done now where it is exact, so that the optimizer sees a literal.
ExprPtr castTo(const ExprPtr& expr, const Type& type);

}  // namespace kiln
