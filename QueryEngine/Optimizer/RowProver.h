#pragma once

#include <map>
#include <vector>

#include "QueryEngine/Optimizer/Nodes.h"

namespace kiln::optimizer {

/// What is proved of the rows of one node. Besides the plan's columns, the sets hold imaginary
/// ones, such as a table's row number.
struct RowFacts {
  /// Rows that agree on `from`, with NULL the same as NULL, agree on `to`.
  struct Dependency {
    ColumnSet from;
    ColumnSet to;
    bool unlessNull = false;           ///< Says nothing of rows with a NULL in `from`.
    const Column* ifUnique = nullptr;  ///< Holds only if this is, which is dear to find out.
  };

  ColumnSet nonNull;
  ColumnSet identity;  ///< No two rows agree on all of these.
  std::vector<Dependency> dependencies;

  bool determines(const ColumnSet& from, const ColumnSet& to) const;
  bool isUnique(const ColumnSet& columns) const { return determines(columns, identity); }
  /// Whether, as a build side, no two rows can match the same probe row on these keys.
  bool isUniqueBuild(std::span<const Join::Key> keys) const;
};

/// The columns that have the same value wherever `key` has an equal one: none, or one.
ColumnSet fixedBy(const Expr& key);

/// Derives NULL-freedom, uniqueness and functional dependencies. While one is in use, the plan may
/// be rewritten, but its shared nodes must keep their positions and their rows.
class RowProver {
 public:
  RowProver(const Plan& plan, Tables tables) : plan_(plan), tables_(tables) {}

  /// Valid until a column is added to the plan.
  RowFacts factsOf(const Node& node);

 private:
  struct SharedFacts {
    ColumnSet nonNull;
    std::vector<ColumnSet> keys;
  };

  RowFacts derive(const Node& node);
  RowFacts ofNewRows(const Node& node);
  RowFacts ofScan(const Node& node);
  RowFacts ofSharedScan(const Node& node);
  RowFacts ofAggregate(const Node& node);
  RowFacts ofJoin(const Node& node);
  const SharedFacts& sharedFacts(size_t index);

  const Plan& plan_;
  Tables tables_;
  ColumnId nextImaginary_ = 0;
  std::map<size_t, SharedFacts> shared_;
};

}  // namespace kiln::optimizer
