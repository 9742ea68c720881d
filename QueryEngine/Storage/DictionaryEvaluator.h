#pragma once

#include "QueryEngine/Storage/Column.h"

namespace kiln {

struct Expr;

/// Works out, once for each entry of a dictionary, a function that Kiln has no code for.
class DictionaryEvaluator {
 public:
  virtual ~DictionaryEvaluator() = default;

  /// `expr` refers to one column. Row i of the result is its value when that column holds row i of
  /// `entries`; one more row at the end is its value for NULL.
  /// @throws UnsupportedError  It cannot be evaluated, or it fails for some entry.
  virtual ColumnPtr evaluate(const Expr& expr, const Column& entries, const StopToken& stop) = 0;
};

}  // namespace kiln
