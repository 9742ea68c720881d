#pragma once

#include "QueryEngine/Plan/Plan.h"

// Which operators can run on a share of their input, and how the outcomes are merged.

namespace kiln {

/// Whether the node's rows are those that it yields for each share of this input, put together.
/// Its other input is whole each time.
bool distributesOver(const Node& node, size_t input);

/// Whether the node yields the same rows, in any order, whenever its inputs do. A LIMIT does not,
/// and a sum of floats need not on another kind of device.
bool isRepeatable(const Node& node);

/// Whether the node's rows may depend on the order of its input's.
bool readsOrder(const Node& node);

bool canSplit(const Aggregate& aggregate);

/// Rewrites an Aggregate, with the same result and columns, into one that merges the rows of a
/// partial one. The partial one may run on each share of its input, and its first keys are those of
/// the original.
/// @param distinctValuesAreApart  No two shares hold the same value of a DISTINCT argument.
/// @return  Where the partial Aggregate is; null, with nothing changed, unless `canSplit`.
NodePtr* splitAggregate(Plan& plan, NodePtr& node, bool distinctValuesAreApart = false);

}  // namespace kiln
