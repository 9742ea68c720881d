#pragma once

#include <span>

#include "QueryEngine/Codegen/Operators/AggregateFunctions.h"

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

/// One overload, as a row of the table at the end of the file that implements it.
struct AggregateDefinition {
  std::string_view names;      ///< DuckDB's names for it, separated by blanks.
  std::string_view signature;  ///< The text of a `TypeSignature`.
  Finalizer (*define)(AggregateInput&, const AggregateCall&);
  size_t constants = 0;    ///< This many arguments at the end are the same for all rows.
  bool usesOrder = false;  ///< Else an ORDER BY makes no difference.
  bool keepsNull = false;  ///< A row counts even if its first argument is NULL.
};

/// A table, with the heading under which the manual lists it.
struct AggregateFamily {
  std::string_view title;
  std::span<const AggregateDefinition> functions;
  bool needsWholeGroup = false;
};

/// Every aggregate that Kiln has code for. The first overload that fits a call is taken.
std::span<const AggregateFamily> aggregateFamilies();

std::span<const AggregateDefinition> totalAggregates();
std::span<const AggregateDefinition> statisticAggregates();
std::span<const AggregateDefinition> pickingAggregates();
std::span<const AggregateDefinition> quantileAggregates();
std::span<const AggregateDefinition> modeAggregates();
std::span<const AggregateDefinition> stringAggregates();

}  // namespace kiln
