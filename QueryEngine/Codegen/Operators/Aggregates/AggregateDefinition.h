#pragma once

#include "QueryEngine/Codegen/Operators/AggregateFunctions.h"
#include "QueryEngine/Codegen/SqlValues/EmitterList.h"

namespace kiln {

/// An aggregate whose code is being generated.
struct AggregateCall {
  std::string_view name;
  Type type;                  ///< Of the result.
  std::vector<ExprPtr> args;  ///< Without the ORDER BY.

  /// An argument that must be a literal other than NULL.
  const Expr& constant(size_t position) const;
  /// Throws an `UnsupportedError` that names the function, its types and `detail`.
  [[noreturn]] void unsupported(std::string_view detail = "") const;
};

using AggregateEmitters = EmitterList<Finalizer (*)(AggregateInput&, const AggregateCall&)>;

AggregateEmitters totalAggregates();
AggregateEmitters statisticAggregates();
AggregateEmitters pickingAggregates();
AggregateEmitters quantileAggregates();
AggregateEmitters modeAggregates();
AggregateEmitters stringAggregates();
AggregateEmitters userAggregates();

}  // namespace kiln
