#pragma once

#include "QueryEngine/Plan/Expr.h"

namespace kiln {

/// What a column's values lie between in some rows, but for NULL and NaN. Either is NULL if that is
/// not known.
struct ValueBounds {
  Scalar min;
  Scalar max;
};

/// False only if no row within the bounds can pass `condition`.
bool mayPass(const Expr& condition, FunctionRef<ValueBounds(ColumnId)> boundsOf);

}  // namespace kiln
