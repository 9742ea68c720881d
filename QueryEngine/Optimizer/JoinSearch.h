#pragma once

#include "QueryEngine/Optimizer/JoinGraph.h"

namespace kiln::optimizer {

/// One way to join some relations of a graph.
struct JoinTree {
  enum class Method : uint8_t {
    Relation,  ///< No join: this is the relation `driver`.
    Build,     ///< An inner join that builds a structure.
    Lookup,    ///< An inner join through the index of the build side's table, filtered afterwards.
    Attach,    ///< The attachment whose relation is the build side.
    Mirror,    ///< The attachment whose relation is the probe side.
  };

  RelationSet relations = 0;
  Work work;
  size_t driver = 0;           ///< The relation that the last pipeline's rows come from.
  uint64_t uniqueClasses = 0;  ///< A guess, for costs only.
  Method method = Method::Relation;
  size_t probe = 0;  ///< Positions among the trees.
  size_t build = 0;
  size_t lookupClass = 0;
};

/// Finds the cheapest tree by dynamic programming, or a good one greedily when the graph is large
/// or falls apart. The last of the trees returned joins all relations, and refers to others.
std::vector<JoinTree> searchJoinOrder(const JoinGraph& graph);

}  // namespace kiln::optimizer
