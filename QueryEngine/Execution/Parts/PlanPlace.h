#pragma once

#include "QueryEngine/Execution/PreparedQuery.h"

namespace kiln {

/// Where a node is, in a plan and in its copies.
struct PlanPlace {
  std::optional<size_t> shared;  ///< Its tree, if that is not the root's.
  std::vector<size_t> inputs;    ///< The way down from there.

  static PlanPlace of(const Plan& plan, const Node& node);

  NodePtr& in(Plan& plan) const;
  const NodePtr& in(const Plan& plan) const;

  bool isTop() const { return inputs.empty(); }
  bool isRoot() const { return isTop() && !shared; }
  bool isAbove(const PlanPlace& other) const;
  PlanPlace parent() const;
  PlanPlace input(size_t position) const;

  /// The node here, and each above it as far as `top`.
  std::vector<Node*> upTo(const PlanPlace& top, Plan& plan) const;

  /// The highest and the lowest node that rows stream to from here, and from to here.
  PlanPlace sink(const Plan& plan) const;
  PlanPlace source(const Plan& plan) const;
};

/// Nothing if the plan scans the table more than once, or in a shared node.
std::optional<PlanPlace> onlyScanOf(const QueryInput& query, const Table& table);

QueryInput copyOf(const QueryInput& query);

/// In an order that is the same for a copy.
std::vector<const Node*> allNodes(const Plan& plan);

/// Makes `query` one for the `output` of the node at `place`, and of nothing else.
void narrowTo(QueryInput& query, const PlanPlace& place);

/// Turns the Aggregate at `place` into two, and returns where the partial one is.
PlanPlace splitAt(Plan& plan, const PlanPlace& place, bool distinctValuesAreApart);

/// Puts a scan of `table`, which has the node's `output`, in its place.
void replaceWithTable(QueryInput& query, NodePtr& node, TablePtr table);

}  // namespace kiln
