#pragma once

#include "QueryEngine/Import/Builder/Coercion.h"
#include "QueryEngine/Plan/Functions.h"

// What the table of functions cannot say, since it knows a nested type only by its kind.

namespace kiln {

/// A call that fits a row of the table.
struct Candidate {
  const Overload& row;
  const std::string& function;
  const std::vector<TypedOperand>& args;
  std::vector<Type> types;  ///< To which the arguments are cast.
  ExprPtr lambda;           ///< May be null.
};

/// May also change the `types` and the `lambda`. Nothing if the arguments do not suit each other.
/// @throws InputError  For the same, where there is more to say.
std::optional<Type> resultType(Candidate& call);

/// Those of the lambda that follows `args`, with the optional position last. Empty if the function
/// takes none.
std::vector<Type> lambdaParameters(std::string_view function, std::span<const TypedOperand> args);

/// An aggregate that the optimizer expands into those of the table, in the shape of a call; or
/// null.
ExprPtr formulaAggregate(const std::string& function, const std::vector<TypedOperand>& args);

}  // namespace kiln
