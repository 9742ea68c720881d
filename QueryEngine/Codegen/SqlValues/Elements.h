#pragma once

#include <functional>

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

namespace kiln {

/// A list's elements one at a time, so that one loop can go through several. A NULL has none.
struct Elements {
  std::function<Bool()> hasNext;
  std::function<SqlValue()> take;  ///< Only where there is a next.
  Int128 most;

  static Elements ofList(ValueContext& context, const SqlValue& list);
  /// Of a call of `range` or `generate_series`, whose list is then never made.
  static Elements ofSeries(const FunctionCall& call);
};

}  // namespace kiln
