#pragma once

#include <string>
#include <vector>

#include "QueryEngine/Import/Builder/Coercion.h"

// Each throws `InputError` if the function does not take such arguments, and `UnsupportedError` if
// Kiln has none of that name.

namespace kiln {

/// A scalar function or one of Expr.h's forms, with its type and with its arguments cast.
ExprPtr resolveCall(const std::string& function, std::vector<TypedOperand> args);

/// The same for an aggregate or a window function, which they return in the shape of a call.
ExprPtr resolveAggregate(const std::string& function, const std::vector<TypedOperand>& args);
ExprPtr resolveWindowFunction(const std::string& function, const std::vector<TypedOperand>& args);

/// A scalar function that takes the arguments as they are, and gives `type`.
ExprPtr resolveDeclaredCall(const std::string& function, const std::vector<TypedOperand>& args,
                            const Type& type);

/// A function with one signature: the types of its arguments, and then its own.
ExprPtr resolveTypedCall(const std::string& function, const std::vector<TypedOperand>& args,
                         const std::vector<Type>& types);

}  // namespace kiln
