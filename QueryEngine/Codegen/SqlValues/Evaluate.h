#pragma once

#include <vector>

#include "QueryEngine/Codegen/SqlValues/ValueContext.h"
#include "kiln/Error.h"

namespace kiln {

/// Says which call it is that Kiln has no code for, at all or for a value that a kernel has met. A
/// column stands for the window that defines it.
struct LackingCall : UnsupportedError {
  LackingCall(const UnsupportedError& error, const Expr& call)
      : UnsupportedError(error), call(std::make_shared<Expr>(call)) {}
  ExprPtr call;
};

/// Emits code, at the current position, that yields a column's value.
using ColumnReader = FunctionRef<SqlValue(ColumnId)>;

/// Emits `expr`. A branch that a row does not take raises nothing for that row.
/// @throws UnsupportedError  Kiln has no code for a function, cast or type in it.
SqlValue evaluate(ValueContext& context, const Expr& expr, ColumnReader read);

/// Emits whether a BOOLEAN `expr` is TRUE.
Bool evaluateCondition(ValueContext& context, const Expr& expr, ColumnReader read);

/// A literal. Unless it is NULL, its bits are an argument and its range is that one value.
SqlValue literalValue(ValueContext& context, const Scalar& value, const Type& type);

/// A coded string as a plain one; any other value as it is. Safe for NULL.
SqlValue decode(ValueContext& context, const SqlValue& value);

/// Facts that hold for both, which have one type. Strings stay coded if they share a dictionary.
Facts unite(const Facts& a, const Facts& b);

/// The same value, held as `facts` say; they come from uniting its own with others.
SqlValue conform(ValueContext& context, const SqlValue& value, const Facts& facts);

/// Joins values of one type that are computed in different branches: call `assign` once in each,
/// and `result` after them all. The result's facts are the union of theirs.
class MergedValue {
 public:
  explicit MergedValue(ValueContext& context) : context_(context) {}
  void assign(const SqlValue& value);
  SqlValue result();

 private:
  struct Branch {
    SqlValue value;
    Anchor end;
  };
  ValueContext& context_;
  std::vector<Branch> branches_;
};

/// Compare two values of one type that are not NULL, as SQL does: NaN equals NaN and is the
/// greatest, and -0.0 equals 0.0.
Bool equalValues(ValueContext& context, const SqlValue& a, const SqlValue& b);
Bool lessValues(ValueContext& context, const SqlValue& a, const SqlValue& b);

/// An integral value that orders and equals as `value` does, and is NULL when it is. `value` is
/// anything but a plain string. Only floats and intervals need code for this.
SqlValue orderedInteger(const SqlValue& value);
/// The inverse for floats (up to -0.0 and the bits of a NaN). `bits` has the float's width.
Value floatFromOrdered(const Value& bits, const Type& type);

/// The double nearest to a signed integer of up to 128 bits, as DuckDB's cast gives it.
Value integerToDouble(const Value& integer);

}  // namespace kiln
