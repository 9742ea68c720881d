#pragma once

#include "QueryEngine/Optimizer/ErrorProver.h"

namespace kiln::optimizer {

/// A view of adjoining inner joins and filters, none of which can fail, as the product of some
/// relations under some conditions. The plan is unchanged until relations are moved out of it.
struct Region {
  std::vector<NodePtr*> relations;
  Conditions conditions;
};

Region regionAt(NodePtr& slot, const ErrorProver& errors);

/// A region cut in two.
struct Cut {
  Region outer;
  Region inner;
  /// Each equates another column of `outer`, as its probe side, with something of `inner`. That
  /// two things of `inner` equal the same column is said among the conditions of `inner`.
  std::vector<Join::Key> keys;
  Conditions mixed;  ///< The other conditions over both.
};

Cut cutRegion(const Region& region, FunctionRef<bool(const Node&)> isOuter);

ColumnSet columnsOf(const Region& region);

/// Whether there are relations, and equalities tie them all together.
bool isConnected(const Region& region);

/// Moves the relations into a filter over their product.
NodePtr assemble(const Region& region);

/// Whether the node yields the distinct values of some columns of a shared node: the form in which
/// a correlated subquery gets the values of its outer query.
bool isDelimiter(const Node& node);

}  // namespace kiln::optimizer
