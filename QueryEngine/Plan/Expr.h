#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "Shared/FunctionRef.h"
#include "Shared/Scalar.h"

namespace kiln {

/// Names one column in a whole plan. Exactly one node defines it.
using ColumnId = uint32_t;

struct Expr;
using ExprPtr = std::shared_ptr<const Expr>;

/// An immutable, typed, deterministic scalar expression. Every cast is explicit.
///
/// A call names one of DuckDB's scalar functions as its bound plan does ("+", "~~", "date_part"),
/// or one of these forms:
///
///     cast, try_cast             (value), to the call's type
///     = <> < <= > >=             (a, b) of one type; BETWEEN is written as two of these
///     is_distinct, not_distinct  (a, b) of one type
///     is_null, not, try          (value)
///     and, or, coalesce          (a, b, ...)
///     in                         (value, candidate, ...); NOT IN is not(in(...))
///     case                       (when, then, ..., else)
///     lambda                     (parameter, ..., body), of the body's type, as a last argument;
///                                a parameter is a call without arguments, such as "@1"
struct Expr {
  enum class Kind : uint8_t { Column, Literal, Call };

  Kind kind = Kind::Literal;
  Type type;
  ColumnId column = 0;        ///< Of a Column.
  Scalar value;               ///< Of a Literal.
  std::string function;       ///< Of a Call.
  std::vector<ExprPtr> args;  ///< Of a Call.

  bool isColumn() const { return kind == Kind::Column; }
  bool isLiteral() const { return kind == Kind::Literal; }
  bool isLambdaParameter() const { return function.starts_with('@') && args.empty(); }
  bool isCall(std::string_view name) const { return kind == Kind::Call && function == name; }
};

ExprPtr columnRef(ColumnId column, Type type);
ExprPtr literal(Scalar value, Type type);
ExprPtr bigint(Int128 value);
ExprPtr call(std::string function, Type type, std::vector<ExprPtr> args);
/// `value` itself if it has that type.
ExprPtr castIfNeeded(const ExprPtr& value, const Type& type);

/// Whether the two have the same structure.
bool sameExpr(const Expr& a, const Expr& b);

/// Calls `visit` for each column reference, repeats included.
void forEachColumn(const Expr& expr, FunctionRef<void(ColumnId)> visit);

/// Replaces each column reference for which `replacement` returns an expression.
ExprPtr substitute(const ExprPtr& expr, FunctionRef<ExprPtr(ColumnId)> replacement);

/// Replaces each outermost part for which `replacement` returns an expression.
ExprPtr rewrite(const ExprPtr& expr, FunctionRef<ExprPtr(const ExprPtr&)> replacement);

/// Whether `test` holds for `expr` or a part of it.
bool contains(const Expr& expr, FunctionRef<bool(const Expr&)> test);

/// Appends the operands of nested ANDs, or `expr` itself.
void splitConjunction(const ExprPtr& expr, std::vector<ExprPtr>& conjuncts);

/// Text for people, as in `explain` and error messages.
std::string toString(const Expr& expr, FunctionRef<std::string(ColumnId)> columnName);

}  // namespace kiln
