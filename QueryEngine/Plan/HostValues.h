#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "QueryEngine/Plan/Expr.h"

// Two forms of call stand for what a host program supplies: "$1", without arguments, for the first
// parameter of a run, and "user:NAME" for one of its functions.

namespace kiln {

ExprPtr parameterRef(size_t index, Type type);
/// Counted from 0, if `expr` is a parameter.
std::optional<size_t> parameterIndex(const Expr& expr);

/// Tells -0.0 from 0.0, and takes NaN for itself.
bool sameScalar(const Scalar& a, const Scalar& b);

/// A deterministic scalar function in LLVM IR. A NULL argument gives NULL.
struct UserFunction {
  static constexpr std::string_view kPrefix = "user:";

  std::string name;  ///< Of its definition in `code`.
  std::string code;  ///< Bitcode or text.
  std::vector<Type> parameters;
  Type result;
};

using UserFunctions = std::vector<std::shared_ptr<const UserFunction>>;

}  // namespace kiln
