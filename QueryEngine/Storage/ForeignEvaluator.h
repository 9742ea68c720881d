#pragma once

#include "QueryEngine/Plan/Expr.h"
#include "QueryEngine/Storage/Column.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// What a query may leave to a `ForeignEvaluator`.
enum class Delegation : uint8_t {
  Nothing,
  Lookups,    ///< An expression of one column with few values, for each of them.
  IfCheaper,  ///< Also any expression for each row, unless a fallback would take less time.
  Anything,
};

/// Works out expressions that Kiln has no code for. Thread-safe.
/// @throws UnsupportedError  One cannot be evaluated, or it fails for some value.
class ForeignEvaluator {
 public:
  virtual ~ForeignEvaluator() = default;

  /// `expr` refers to one column. Row i of the result is its value when that column holds row i of
  /// `entries`; one more row at the end is its value for NULL.
  virtual ColumnPtr evaluate(const Expr& expr, const Column& entries, const StopToken& stop) = 0;

  /// A column for each of `exprs`, in which a column's id is its position among `fields`.
  /// @param rows  Of `arrowSchema(fields)`.
  /// @param groups  The result has a row for each group. `exprs` are then its keys, and calls of
  ///        `aggregate_all` or `aggregate_distinct` with an aggregate's call and its filter.
  virtual std::vector<ColumnPtr> evaluate(std::span<const ExprPtr> exprs,
                                          std::span<const Field> fields,
                                          std::vector<Owned<ArrowArray>> rows, bool groups,
                                          const StopToken& stop) = 0;
};

}  // namespace kiln
