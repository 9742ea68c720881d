#pragma once

#include "QueryEngine/Optimizer/Expressions.h"

namespace kiln {

/// Makes a key of each equality between the two sides, and a condition of each other conjunct.
inline Join joinOn(JoinKind kind, const ExprPtr& condition, const Node& probe, const Node& build) {
  std::vector<ExprPtr> conjuncts;
  splitConjunction(condition, conjuncts);
  const optimizer::ColumnSet probed = optimizer::columnsOf(probe);
  const optimizer::ColumnSet built = optimizer::columnsOf(build);
  Join join{.kind = kind};
  for (const ExprPtr& test : conjuncts) {
    const std::optional<Join::Key> key = optimizer::asKey(*test, probed, built);
    key ? join.keys.push_back(*key) : join.conditions.push_back(test);
  }
  return join;
}

}  // namespace kiln
