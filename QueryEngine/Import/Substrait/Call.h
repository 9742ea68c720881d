#pragma once

#include <set>

#include "QueryEngine/Import/Substrait/Declarations.h"

// Substrait's functions, as formulas over Kiln's.

namespace kiln::substrait {

using Exprs = std::vector<ExprPtr>;

/// A call of one of Substrait's functions, with its arguments translated.
class Call {
 public:
  /// @param translate  Is given each argument that is a value.
  Call(const Message& function, const Declarations& declarations,
       FunctionRef<ExprPtr(const Message&)> translate);

  /// The first behaviour that the call prefers among those `offered`; if it says nothing, the first
  /// of them.
  /// @throws UnsupportedError  It accepts none.
  std::string_view option(std::string_view option, std::initializer_list<std::string_view> offered);

  /// @throws UnsupportedError  It has fewer or more values, or another number of enum arguments.
  void takes(size_t least, size_t most, size_t enums = 0) const;
  [[noreturn]] void unsupported() const;

  /// What `formula` gives, in the type that the call declares.
  /// @throws UnsupportedError  The formula does not suit the arguments, or asked not for an option.
  ExprPtr finish(FunctionRef<ExprPtr()> formula);

  std::string name;
  Exprs args;
  std::vector<std::string> words;  ///< The enum arguments, in lower case.
  std::optional<Type> declared;
  bool isDataFusion;

 private:
  std::span<const Message> options_;
  std::set<std::string_view> asked_;
};

ExprPtr scalarCall(Call& call);

/// Adds one of Kiln's aggregates or window functions, given as a call, and returns its column.
using AddFunction = FunctionRef<ExprPtr(const ExprPtr&)>;
ExprPtr aggregateCall(Call& call, AddFunction add);
/// An aggregate, or a function that only a window has.
ExprPtr windowCall(Call& call, AddFunction add);

// What the formulas are written with.

/// One of Kiln's scalar functions, with the casts that the builder adds.
ExprPtr op(const std::string& function, const Exprs& args);
ExprPtr number(Int128 value, const Type& type);
/// `value`, unless `condition` holds.
ExprPtr unless(const ExprPtr& condition, const ExprPtr& instead, const ExprPtr& value);
ExprPtr failure(std::string message, const Type& type);
/// AND or OR of any number of operands.
ExprPtr junction(const std::string& function, const Exprs& operands);
/// A cast in UTC, which drops a fraction on the way to an integer or a coarser timestamp, and takes
/// members by their positions.
ExprPtr converted(const ExprPtr& value, const Type& type);

/// add, subtract, multiply, divide and modulus of two numbers.
ExprPtr arithmetic(Call& call);
/// The exact `value`, a HUGEINT, in an integer `type`, as the call's option `overflow` has it.
ExprPtr narrowed(Call& call, const ExprPtr& value, const Type& type);
ExprPtr wrapped(const ExprPtr& value, const Type& type);
/// Of integers or decimals, rounded toward zero. NULL for a divisor of 0.
ExprPtr exactQuotient(const ExprPtr& dividend, const ExprPtr& divisor, const Type& type);

}  // namespace kiln::substrait
