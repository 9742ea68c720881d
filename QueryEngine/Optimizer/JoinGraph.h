#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "QueryEngine/Optimizer/Costs.h"
#include "QueryEngine/Optimizer/ErrorProver.h"
#include "QueryEngine/Optimizer/RowProver.h"

namespace kiln::optimizer {

/// Bit i stands for `JoinGraph::relations[i]`.
using RelationSet = uint64_t;

constexpr RelationSet only(size_t relation) { return RelationSet{1} << relation; }
constexpr bool includes(RelationSet set, RelationSet part) { return (part & ~set) == 0; }

/// Adjoining joins and filters, taken apart so that they can be put together in any order.
struct JoinGraph {
  /// A join other than an inner one. It can be applied to any set that includes `needs`.
  struct Attachment {
    Join join;
    RelationSet needs = 0;
    double growth = 1;  ///< Of that set's rows.
    struct Key {
      std::optional<size_t> probeClass;
      KeyPair profiles;
      bool indexed = false;  ///< The build side is a whole table, with an index on this key.
    };
    std::vector<Key> keys;
  };

  struct Relation {
    NodePtr node;
    std::optional<Attachment> attachment;  ///< Whose build side this is.
    Estimate estimate;
    Work work;
    double filterCost = 0;  ///< For each row, of a Filter at its top.
    bool atMostOneRow = false;
  };

  /// Columns that are all equal in the result, each of another relation.
  struct Class {
    struct Member {
      size_t relation;
      ExprPtr value;  ///< A column, perhaps widened.
      KeyProfile profile;
      bool indexed = false;  ///< The relation is a table, perhaps filtered, with an index on this.
    };
    std::vector<Member> members;
    RelationSet relations = 0;
  };

  /// A condition that is applied as soon as all of `needs` are joined. One that can fail needs
  /// everything that was below it, and comes later in the list than any that was tested before it.
  struct Predicate {
    ExprPtr condition;
    RelationSet needs = 0;
    bool canFail = false;
    /// Of an equality that can be a key: what each of its arguments needs. Otherwise 0.
    RelationSet leftNeeds = 0;
    RelationSet rightNeeds = 0;
    double selectivity = 1;
    KeyPair profiles;  ///< Of those arguments, as `probe` and `build`.
  };

  /// Makes up for taking the columns of a key that two relations share as independent.
  struct Correlation {
    size_t relation;
    size_t earlier;
    double factor;
  };

  /// The same for two relations that each keep a run of a sorted third one, such as a calendar. A
  /// query asks for runs that overlap.
  struct Overlap {
    RelationSet needs;
    double factor;
  };

  std::vector<Relation> relations;
  std::vector<Class> classes;  ///< At most 64.
  std::vector<Predicate> predicates;
  std::vector<Correlation> correlations;  ///< By `relation`, and then by falling `factor`.
  std::vector<Overlap> overlaps;

  /// The estimated rows of the join of `set`, which do not depend on the order.
  double rows(RelationSet set) const;
};

/// The provers and estimator that a graph is made with.
struct JoinAnalyses {
  Tables tables;
  const ErrorProver& errors;
  RowProver& prover;
  Estimator& estimator;
};

/// Whether a graph can start at this node.
bool startsJoinGraph(const Node& node);

/// Takes `root` apart. `prepare` may rewrite each relation before it is measured.
JoinGraph makeJoinGraph(NodePtr root, const JoinAnalyses& analyses,
                        FunctionRef<void(NodePtr&)> prepare);

}  // namespace kiln::optimizer
