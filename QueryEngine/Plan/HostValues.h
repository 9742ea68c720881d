#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "QueryEngine/Plan/Expr.h"

// Two forms of call stand for what a host program supplies: "$1", without arguments, for the first
// parameter of a run, and "user:NAME" for one of its functions or aggregates.

namespace kiln {

ExprPtr parameterRef(size_t index, Type type);
/// Counted from 0, if `expr` is a parameter.
std::optional<size_t> parameterIndex(const Expr& expr);

/// Tells -0.0 from 0.0, and takes NaN for itself.
bool sameScalar(const Scalar& a, const Scalar& b);

/// A `BitcodeFunction` or a `BitcodeAggregate`, with its types parsed.
struct UserFunction {
  static constexpr std::string_view kPrefix = "user:";

  std::string name;  ///< Of its definition in `code`.
  std::string code;  ///< Bitcode or text.
  std::vector<Type> parameters;
  Type result;
  bool seesNulls = false;
  size_t stateBytes = 0;  ///< 0 for a scalar function.
  uint64_t serial = 0;    ///< One that was registered later has a greater one.

  bool isAggregate() const { return stateBytes != 0; }
  /// Whether its `kiln_call` has room.
  bool handlesText() const;
};

using UserFunctionPtr = std::shared_ptr<const UserFunction>;
using UserFunctions = std::vector<UserFunctionPtr>;

/// The one that a call of "user:NAME" means.
/// @throws InputError  There is none of that name, kind and types.
UserFunctionPtr requireUserFunction(const UserFunctions& functions, std::string_view call,
                                    bool isAggregate, const std::vector<Type>& args,
                                    const Type& result);

}  // namespace kiln
