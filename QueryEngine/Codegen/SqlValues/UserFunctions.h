#pragma once

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

// How a host's functions are called; docs/user-code.md gives it from their side.

namespace kiln {

/// What a C compiler makes of the matching C type. Of a string, that of its length.
IrType passedAs(const Type& type);

/// Appends what a value that is not NULL is passed as.
void appendPassed(ValueContext& context, const SqlValue& value, std::vector<Value>& passed);

/// The room of a `kiln_call` at first, beside as much as its text arguments take.
inline constexpr int kFirstRoomBytes = 64;

/// What is wrong with an outcome of `function`, for people.
struct UserFaults {
  explicit UserFaults(const UserFunction& function);
  std::string failed;
  std::string outOfRange;
  std::string notText;
};

/// Emits a call of the function `symbol` of its code, which gives its result.
SqlValue callForResult(const FunctionCall& call, const UserFunction& function,
                       const std::string& symbol, std::vector<Value> passed);

/// Emits a call of one of the context's `userFunctions`.
/// @throws InputError  There is none of that name and those types, or its code does not fit them.
SqlValue callUserFunction(const FunctionCall& call);

}  // namespace kiln
