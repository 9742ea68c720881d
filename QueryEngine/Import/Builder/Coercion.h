#pragma once

#include <optional>
#include <span>

#include "QueryEngine/Import/Relational/Relation.h"

// DuckDB's rules for implicit casts.

namespace kiln {

struct TypedOperand {
  ExprPtr expr;
  bool adapts = false;  ///< A bare constant, which takes the type of what it meets.
  std::string name;     ///< Which it has as a member of a struct.

  const Type& type() const { return expr->type; }
};

/// The DECIMAL that holds every value of an integer type, as far as 38 digits do.
Type asDecimal(const Type& type);

/// The type to which all are cast where they meet, if there is one.
std::optional<Type> commonType(std::span<const TypedOperand> operands);

bool castsImplicitly(const TypedOperand& operand, const Type& type);

/// The cast of a literal is done now where it is exact, so that the optimizer sees a literal.
ExprPtr castTo(const ExprPtr& expr, const Type& type);

void castColumns(Relation& input, const std::vector<Type>& types, Plan& plan);

/// Gives the columns at each position of `inputs` one type.
/// @throws InputError  They have none in common, or differ in number.
void castToCommonTypes(std::span<Relation> inputs, Plan& plan);

}  // namespace kiln
