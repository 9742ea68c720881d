#include "QueryEngine/Optimizer/JoinSearch.h"
#include "QueryEngine/Optimizer/Passes.h"
#include "Shared/Log.h"

namespace kiln::optimizer {
namespace {

using Method = JoinTree::Method;
using Predicate = JoinGraph::Predicate;

/// Turns the chosen tree into nodes, with every predicate at the first join that allows it.
class TreeBuilder {
 public:
  explicit TreeBuilder(JoinGraph& graph) : graph_(graph), trees_(searchJoinOrder(graph)) {}

  NodePtr build() { return build(trees_.back()); }

 private:
  NodePtr build(const JoinTree& tree) {
    if (tree.method == Method::Relation) return std::move(graph_.relations[tree.driver].node);
    const JoinTree& probe = trees_[tree.probe];
    const JoinTree& built = trees_[tree.build];
    if (tree.method == Method::Attach) return attach(probe, built, false);
    if (tree.method == Method::Mirror) return attach(built, probe, true);
    return innerJoin(tree, probe, built);
  }

  /// The predicates that need both trees.
  std::vector<const Predicate*> predicatesBetween(const JoinTree& a, const JoinTree& b) const {
    std::vector<const Predicate*> due;
    for (const Predicate& predicate : graph_.predicates) {
      if (includes(a.relations | b.relations, predicate.needs) &&
          !includes(a.relations, predicate.needs) && !includes(b.relations, predicate.needs)) {
        due.push_back(&predicate);
      }
    }
    return due;
  }

  NodePtr attach(const JoinTree& base, const JoinTree& attached, bool mirror) {
    const auto& attachment = graph_.relations[attached.driver].attachment;
    KILN_CHECK(attachment.has_value());
    NodePtr node = makeNode(attachment->join, build(base), build(attached));
    if (mirror) swapSides(*node);
    Conditions after;
    for (const Predicate* due : predicatesBetween(base, attached)) after.push_back(due->condition);
    return filtered(std::move(node), after);
  }

  NodePtr innerJoin(const JoinTree& tree, const JoinTree& probe, const JoinTree& built) {
    const bool isLookup = tree.method == Method::Lookup;
    NodePtr node = makeNode(Join{}, build(probe), build(built));
    Join& join = *node->as<Join>();
    Conditions after;
    if (isLookup && node->inputs[1]->as<Filter>()) {
      after = std::move(node->inputs[1]->as<Filter>()->conditions);
      node->inputs[1] = std::move(node->inputs[1]->inputs[0]);
    }

    for (size_t i = 0; i < graph_.classes.size(); ++i) {
      const Join::Key key{columnIn(probe, graph_.classes[i]), columnIn(built, graph_.classes[i])};
      if (!key.probe || !key.build) continue;
      if (isLookup && i != tree.lookupClass) {
        join.conditions.push_back(asCondition(key));
      } else {
        join.keys.push_back(key);
      }
    }
    std::vector<const Predicate*> failing;
    for (const Predicate* due : predicatesBetween(probe, built)) {
      const std::optional<Join::Key> key = keyOf(*due, probe.relations, built.relations);
      if (key && !isLookup) {
        join.keys.push_back(*key);
      } else if (due->canFail && !isLookup) {
        failing.push_back(due);
      } else {
        (isLookup ? after : join.conditions).push_back(due->condition);
      }
    }
    // As in DuckDB, each side of a range is worked out for all its rows.
    for (const Predicate* due : failing) {
      const bool isRange =
          join.keys.empty() && after.empty() && callsAny(*due->condition, {"<", "<=", ">", ">="});
      (isRange ? join.conditions : after).push_back(due->condition);
    }
    return filtered(std::move(node), after);
  }

  /// Prefers the column that the tree's last pipeline scans, which is at hand.
  static ExprPtr columnIn(const JoinTree& tree, const JoinGraph::Class& keys) {
    ExprPtr column;
    for (const auto& member : keys.members) {
      if (member.relation == tree.driver) return member.value;
      if (!column && includes(tree.relations, only(member.relation))) {
        column = member.value;
      }
    }
    return column;
  }

  static std::optional<Join::Key> keyOf(const Predicate& predicate, RelationSet probe,
                                        RelationSet build) {
    if (predicate.leftNeeds == 0) return std::nullopt;
    const std::vector<ExprPtr>& args = predicate.condition->args;
    const bool nullSafe = predicate.condition->isCall("not_distinct");
    if (includes(probe, predicate.leftNeeds) && includes(build, predicate.rightNeeds)) {
      return Join::Key{args[0], args[1], nullSafe};
    }
    if (includes(build, predicate.leftNeeds) && includes(probe, predicate.rightNeeds)) {
      return Join::Key{args[1], args[0], nullSafe};
    }
    return std::nullopt;
  }

  JoinGraph& graph_;
  std::vector<JoinTree> trees_;
};

void order(NodePtr& slot, const JoinAnalyses& analyses) {
  const auto recurse = [&](NodePtr& node) { order(node, analyses); };
  if (startsJoinGraph(*slot)) {
    JoinGraph graph = makeJoinGraph(std::move(slot), analyses, recurse);
    slot = TreeBuilder(graph).build();
    return;
  }
  std::ranges::for_each(slot->inputs, recurse);
  const auto rows = [&](size_t i) { return analyses.estimator.estimate(*slot->inputs[i]).rows; };
  if (slot->as<Join>() && rows(1) > rows(0)) swapSides(*slot);
}

}  // namespace

void orderJoins(Plan& plan, Tables tables, Estimator& estimator) {
  const ErrorProver errors(plan, tables);
  RowProver prover(plan, tables);
  forEachTree(plan, [&](NodePtr& tree) { order(tree, {tables, errors, prover, estimator}); });
}

}  // namespace kiln::optimizer
