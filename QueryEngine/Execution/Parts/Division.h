#pragma once

#include <functional>

#include "QueryEngine/Execution/Parts/PlanPlace.h"

namespace kiln {

/// A way to compute a node's rows in parts: each range of [0, size) gives some of them, and ranges
/// that cover it give each once, and in their order.
struct Division {
  std::string name;  ///< Such as "hash partitions".
  PlanPlace place;
  uint64_t size = 0;
  /// Makes the node, in a copy of the query, yield only the rows of [begin, end).
  std::function<void(QueryInput&, Node&, uint64_t begin, uint64_t end)> restrict;
  /// The same for rows that are in no range. Optional.
  std::function<void(Node&)> restrictToRest;
};

/// By position, of a Scan or a Series; by input, of a UnionAll.
std::optional<Division> divideByRows(const QueryInput& query, const PlanPlace& place);

/// By the hash of its keys, of a node whose rows with different keys never meet.
/// @param seed  Divisions with different seeds are independent.
std::optional<Division> divideByKeys(const Plan& plan, const PlanPlace& place, int seed);

/// By the hash of one expression over the node's only input.
Division divideByValue(const PlanPlace& place, const ExprPtr& value, int seed);

/// Adds a condition on the rows of `node`, which is expected to keep this share of them.
void keepOnly(NodePtr& node, ExprPtr condition, double share);

}  // namespace kiln
