#pragma once

#include <vector>

#include "QueryEngine/Import/DuckDbPlan/Constants.h"
#include "QueryEngine/Import/Relational/Relation.h"

namespace kiln {

/// A call such as "=" for a comparison such as "COMPARE_EQUAL".
ExprPtr translateComparison(std::string_view comparison, ExprPtr left, ExprPtr right);

/// @param inputIndex  DuckDB's number for the operator that `input` comes from, if it has one.
ExprPtr translateExpr(const Json& expr, const Plan& plan, const Columns& input,
                      std::optional<uint64_t> inputIndex = {});

/// All but `column`. Also gives the type of the result.
std::pair<Aggregate::Function, Type> translateAggregate(const Json& expr, const Plan& plan,
                                                        const Columns& input);

/// Takes back an ORDER BY that several aggregates share, which DuckDB computes in their `input`.
void inlineSortKeys(Aggregate::Function& function, const Node& input);

}  // namespace kiln
