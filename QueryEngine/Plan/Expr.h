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
  bool isCall(std::string_view name) const { return kind == Kind::Call && function == name; }
};

ExprPtr columnRef(ColumnId column, Type type);
ExprPtr literal(Scalar value, Type type);
ExprPtr call(std::string function, Type type, std::vector<ExprPtr> args);

/// Whether the two have the same structure.
bool sameExpr(const Expr& a, const Expr& b);

/// Calls `visit` for each column reference, repeats included.
void forEachColumn(const Expr& expr, FunctionRef<void(ColumnId)> visit);

/// Replaces each column reference for which `replacement` returns an expression.
ExprPtr substitute(const ExprPtr& expr, FunctionRef<ExprPtr(ColumnId)> replacement);

/// Appends the operands of nested ANDs, or `expr` itself.
void splitConjunction(const ExprPtr& expr, std::vector<ExprPtr>& conjuncts);

/// Text for people, as in `explain` and error messages.
std::string toString(const Expr& expr, FunctionRef<std::string(ColumnId)> columnName);

}  // namespace kiln
