#include "QueryEngine/Optimizer/JoinGraph.h"

#include <cmath>
#include <utility>

#include "QueryEngine/Optimizer/KeyFilters.h"

namespace kiln::optimizer {
namespace {

constexpr size_t kMaxMembers = 64;

using Relation = JoinGraph::Relation;
using Class = JoinGraph::Class;
using Predicate = JoinGraph::Predicate;

const Node& belowFilter(const Node& node) { return node.as<Filter>() ? *node.inputs[0] : node; }

ColumnId columnOf(const ExprPtr& widened) { return widenedColumn(widened)->column; }

/// The rows that the scans under a node hand on, and a rough cost of all that is done with them.
void addInnerWork(const Node& node, Estimator& estimator, Work& work) {
  const Node& source = belowFilter(node);
  if (source.inputs.empty()) {
    const double rows = estimator.estimate(node).rows;
    work.flowing += rows * (kRowCost + kOperatorCost);
    work.tested = std::max(work.tested, rows);
  }
  for (const NodePtr& input : source.inputs) addInnerWork(*input, estimator, work);
}

class GraphMaker {
 public:
  GraphMaker(const JoinAnalyses& analyses, FunctionRef<void(NodePtr&)> prepare)
      : analyses_(analyses), prepare_(prepare) {}

  JoinGraph make(NodePtr root) {
    collect(std::move(root), 0);
    formClasses();
    for (size_t i = 0; i < graph_.relations.size(); ++i) measureRelation(i);
    for (Class& keys : graph_.classes) compareDomains(keys);
    for (Relation& relation : graph_.relations) {
      if (relation.attachment) measureAttachment(relation, *relation.attachment);
    }
    for (Predicate& predicate : graph_.predicates) measurePredicate(predicate);
    findCorrelations();
    return std::move(graph_);
  }

 private:
  /// `reserved` relations are yet to come from elsewhere.
  RelationSet collect(NodePtr node, size_t reserved) {
    if (!startsJoinGraph(*node) || graph_.relations.size() + reserved + 2 > kMaxMembers) {
      return addRelation(std::move(node));
    }
    if (const auto* filter = node->as<Filter>()) {
      const RelationSet below = collect(std::move(node->inputs[0]), reserved);
      for (const ExprPtr& condition : filter->conditions) addPredicate(condition, below);
      return below;
    }
    const Join& join = *node->as<Join>();
    const RelationSet probe = collect(std::move(node->inputs[0]), reserved + 1);
    if (join.kind != JoinKind::Inner) return probe | attach(*node, probe);
    const RelationSet build = collect(std::move(node->inputs[1]), reserved);
    for (const Join::Key& key : join.keys) addKey(key, probe, build);
    for (const ExprPtr& condition : join.conditions) addPredicate(condition, probe | build);
    return probe | build;
  }

  RelationSet addRelation(NodePtr node) {
    prepare_(node);
    for (const ColumnId column : availableColumns(*node)) owner_[column] = graph_.relations.size();
    graph_.relations.push_back({.node = std::move(node)});
    return only(graph_.relations.size() - 1);
  }

  RelationSet attach(Node& node, RelationSet probe) {
    const RelationSet own = addRelation(std::move(node.inputs[1]));
    const Join& join = *node.as<Join>();
    if (join.kind == JoinKind::Mark) owner_[join.mark] = graph_.relations.size() - 1;
    RelationSet needs = analyses_.errors.canFail(node) ? probe : 0;
    forEachExpr(node, [&](const ExprPtr& expr) { needs |= needsOf(*expr); });
    needs &= ~own;
    graph_.relations.back().attachment = {.join = join, .needs = needs != 0 ? needs : probe};
    return own;
  }

  /// A column of an attachment exists only once that has been applied.
  RelationSet needsOf(const Expr& expr) const {
    RelationSet needs = 0;
    forEachColumn(expr, [&](ColumnId column) {
      const size_t owner = owner_.at(column);
      const auto& attachment = graph_.relations[owner].attachment;
      needs |= only(owner) | (attachment ? attachment->needs : 0);
    });
    return needs;
  }

  void addKey(const Join::Key& key, RelationSet probe, RelationSet build) {
    Predicate& predicate = addPredicate(asCondition(key), probe | build);
    if (!predicate.canFail) return;
    const auto needs = [&](const Expr& side, RelationSet below) {
      const RelationSet used = needsOf(side);
      return used == 0 || analyses_.errors.canFail(side) ? below : used;
    };
    predicate.leftNeeds = needs(*key.probe, probe);
    predicate.rightNeeds = needs(*key.build, build);
    predicate.needs = predicate.leftNeeds | predicate.rightNeeds;
  }

  Predicate& addPredicate(const ExprPtr& condition, RelationSet below) {
    Predicate predicate{condition, needsOf(*condition), analyses_.errors.canFail(*condition)};
    if (predicate.canFail || predicate.needs == 0) {
      predicate.needs = below;
    } else if (callsAny(*condition, {"=", "not_distinct"})) {
      const RelationSet left = needsOf(*condition->args[0]);
      const RelationSet right = needsOf(*condition->args[1]);
      if (left != 0 && right != 0 && (left & right) == 0) {
        predicate.leftNeeds = left;
        predicate.rightNeeds = right;
      }
    }
    return graph_.predicates.emplace_back(std::move(predicate));
  }

  /// Turns equalities of columns into classes, and gives each relation what concerns it alone.
  void formClasses() {
    std::vector<std::vector<ExprPtr>> groups;
    std::erase_if(graph_.predicates, [&](const Predicate& predicate) {
      if (std::has_single_bit(predicate.needs)) {
        filterRelation(std::countr_zero(predicate.needs), predicate.condition);
        return true;
      }
      const std::vector<ExprPtr>& args = predicate.condition->args;
      const bool equatesColumns =
          predicate.condition->isCall("=") && widenedColumn(args[0]) && widenedColumn(args[1]) &&
          std::has_single_bit(predicate.leftNeeds) && std::has_single_bit(predicate.rightNeeds);
      if (!equatesColumns || groups.size() == kMaxMembers) return false;
      unite(groups, args[0], args[1]);
      return true;
    });
    for (const std::vector<ExprPtr>& group : groups) addClass(group);
  }

  static void unite(std::vector<std::vector<ExprPtr>>& groups, const ExprPtr& a, const ExprPtr& b) {
    const auto groupOf = [&](const ExprPtr& column) -> size_t {
      const auto same = [&](const ExprPtr& other) { return sameExpr(*other, *column); };
      for (size_t i = 0; i < groups.size(); ++i) {
        if (std::ranges::any_of(groups[i], same)) return i;
      }
      groups.push_back({column});
      return groups.size() - 1;
    };
    const size_t into = groupOf(a);
    const size_t from = groupOf(b);
    if (into == from) return;
    groups[into].insert(groups[into].end(), groups[from].begin(), groups[from].end());
    groups.erase(groups.begin() + static_cast<ptrdiff_t>(from));
  }

  void addClass(const std::vector<ExprPtr>& columns) {
    Class& added = graph_.classes.emplace_back();
    for (const ExprPtr& column : columns) {
      const size_t relation = owner_.at(columnOf(column));
      const auto sibling = std::ranges::find(added.members, relation, &Class::Member::relation);
      if (sibling == added.members.end()) {
        added.members.push_back({relation, column});
        added.relations |= only(relation);
      } else {
        filterRelation(relation, asCondition({sibling->value, column}));
      }
    }
  }

  void filterRelation(size_t relation, const ExprPtr& condition) {
    NodePtr& node = graph_.relations[relation].node;
    node = filtered(std::move(node), {condition});
  }

  void measureRelation(size_t index) {
    Relation& relation = graph_.relations[index];
    const Node& node = *relation.node;
    relation.estimate = analyses_.estimator.estimate(node);
    const double rows = relation.estimate.rows;
    if (const auto* filter = node.as<Filter>()) {
      for (const ExprPtr& condition : filter->conditions) {
        relation.filterCost += evaluationCost(*condition, relation.estimate);
      }
    }
    relation.work = {.rows = rows, .flowing = rows * kRowCost, .tested = rows};
    if (belowFilter(node).as<Scan>()) {
      relation.work.fixed = relation.estimate.baseRows * (1 + relation.filterCost);
    } else if (!belowFilter(node).inputs.empty()) {
      addInnerWork(node, analyses_.estimator, relation.work);
    }

    const RowFacts facts = analyses_.prover.factsOf(node);
    relation.atMostOneRow = facts.isUnique({});
    for (Class& keys : graph_.classes) {
      const auto member = std::ranges::find(keys.members, index, &Class::Member::relation);
      if (member == keys.members.end()) continue;
      member->profile = profile(relation, facts, columnOf(member->value));
      member->indexed = hasIndex(belowFilter(node), columnOf(member->value));
    }
    all_.columns.insert(relation.estimate.columns.begin(), relation.estimate.columns.end());
    all_.rows = std::max(all_.rows, rows);
    all_.baseRows = std::max(all_.baseRows, relation.estimate.baseRows);
  }

  void compareDomains(Class& keys) const {
    const auto estimateOf = [&](const Class::Member& member) -> const ColumnEstimate& {
      return all_.columns.at(columnOf(member.value));
    };
    for (Class::Member& member : keys.members) {
      double& domain = member.profile.domain;
      for (const Class::Member& other : keys.members)
        domain = std::max(domain, domainBeside(estimateOf(member), estimateOf(other)));
    }
  }

  static KeyProfile profile(const Relation& relation, RowFacts facts, ColumnId column) {
    KeyProfile profile = profileOf(relation.estimate.columns.at(column));
    facts.nonNull.add(column);
    profile.unique = facts.isUnique({column});
    profile.filterable = reachesScan(*relation.node, column);
    return profile;
  }

  bool hasIndex(const Node& node, ColumnId column) const {
    const Column* base = scannedColumn(node, column, analyses_.tables);
    return base != nullptr && isIndexed(*base);
  }

  void measureAttachment(const Relation& relation, JoinGraph::Attachment& attachment) {
    const Join& join = attachment.join;
    if (join.kind == JoinKind::Mark) all_.columns[join.mark] = {2, 2};
    const Matches matches = analyses_.estimator.matches(join, all_, relation.estimate);
    attachment.growth =
        joinedRows(join.kind, matches, all_.rows, relation.estimate.rows) / all_.rows;

    const RowFacts facts = analyses_.prover.factsOf(*relation.node);
    for (const Join::Key& key : join.keys) {
      auto& measured = attachment.keys.emplace_back();
      measured.profiles = {profileOf(analyses_.estimator.estimate(key.probe, all_)),
                           profileOf(analyses_.estimator.estimate(key.build, all_))};
      if (key.nullSafe) continue;
      if (widenedColumn(key.build)) {
        measured.profiles.build = profile(relation, facts, columnOf(key.build));
        measured.indexed = hasIndex(*relation.node, columnOf(key.build));
      }
      if (widenedColumn(key.probe)) measured.probeClass = classOf(key.probe);
    }
  }

  /// Makes a class of one for a column that is in none.
  std::optional<size_t> classOf(const ExprPtr& value) {
    const ColumnId column = columnOf(value);
    const auto isColumn = [&](const Class::Member& member) {
      return columnOf(member.value) == column;
    };
    for (size_t i = 0; i < graph_.classes.size(); ++i) {
      if (std::ranges::any_of(graph_.classes[i].members, isColumn)) return i;
    }
    const size_t owner = owner_.at(column);
    const Relation& relation = graph_.relations[owner];
    if (relation.attachment || graph_.classes.size() == kMaxMembers) return std::nullopt;
    const KeyProfile own = profile(relation, analyses_.prover.factsOf(*relation.node), column);
    graph_.classes.push_back({{{owner, value, own}}, only(owner)});
    return graph_.classes.size() - 1;
  }

  void measurePredicate(Predicate& predicate) {
    if (predicate.leftNeeds == 0) {
      predicate.selectivity = analyses_.estimator.selectivity({predicate.condition}, all_);
      return;
    }
    const std::vector<ExprPtr>& args = predicate.condition->args;
    const ColumnEstimate left = analyses_.estimator.estimate(args[0], all_);
    const ColumnEstimate right = analyses_.estimator.estimate(args[1], all_);
    predicate.profiles = {{left.distinct, left.domain}, {right.distinct, right.domain}};
    predicate.selectivity = 1 / std::max(left.domain, right.domain);
  }

  void findCorrelations() {
    for (size_t relation = 0; relation < graph_.relations.size(); ++relation) findOverlap(relation);
    for (size_t relation = 1; relation < graph_.relations.size(); ++relation) {
      for (size_t earlier = 0; earlier < relation; ++earlier) {
        const double factor = correlation(relation, earlier);
        if (factor > 1) graph_.correlations.push_back({relation, earlier, factor});
      }
    }
    std::ranges::stable_sort(graph_.correlations, {}, [](const JoinGraph::Correlation& item) {
      return std::pair(item.relation, -item.factor);
    });
  }

  /// Where one relation's key spans a part of `middle`, and a filter leaves another a smaller part.
  void findOverlap(size_t middle) {
    struct Run {
      size_t relation;
      const Class* keys;
      double share = 0.5;
    };
    Run spanned{middle};
    Run filtered{middle};
    for (const Class& keys : graph_.classes) {
      const auto own = std::ranges::find(keys.members, middle, &Class::Member::relation);
      if (own == keys.members.end() || !own->profile.ordered) continue;
      for (const Class::Member& other : keys.members) {
        const double span = other.profile.span / own->profile.span;
        const double values = other.profile.domain / own->profile.domain;
        if (span < spanned.share) spanned = {other.relation, &keys, span};
        if (other.profile.ordered && span >= 1 && values < filtered.share)
          filtered = {other.relation, &keys, values};
      }
    }
    if (spanned.keys == nullptr || filtered.keys == nullptr || spanned.keys == filtered.keys)
      return;
    graph_.overlaps.push_back({only(middle) | only(spanned.relation) | only(filtered.relation),
                               1 / std::max(spanned.share, filtered.share)});
  }

  double correlation(size_t a, size_t b) const {
    CompoundKey key(graph_.relations[a].estimate.baseRows, graph_.relations[b].estimate.baseRows);
    for (const Class& keys : graph_.classes) {
      if (!includes(keys.relations, only(a) | only(b))) continue;
      const auto memberOf = [&](size_t relation) -> const Class::Member& {
        return *std::ranges::find(keys.members, relation, &Class::Member::relation);
      };
      key.add(std::max(memberOf(a).profile.domain, memberOf(b).profile.domain),
              analyses_.estimator.estimate(memberOf(a).value, all_),
              analyses_.estimator.estimate(memberOf(b).value, all_));
    }
    return key.product() / key.domain();
  }

  const JoinAnalyses& analyses_;
  FunctionRef<void(NodePtr&)> prepare_;
  JoinGraph graph_;
  std::map<ColumnId, size_t> owner_;
  Estimate all_;  ///< The columns of all relations.
};

}  // namespace

/// Works with logarithms, since the product of many tables can be out of range.
double JoinGraph::rows(RelationSet set) const {
  double log = 0;
  for (RelationSet rest = set; rest != 0; rest &= rest - 1) {
    const Relation& relation = relations[std::countr_zero(rest)];
    log += std::log(relation.attachment ? relation.attachment->growth : relation.estimate.rows);
  }
  for (const Class& keys : classes) {
    if (std::popcount(keys.relations & set) < 2) continue;
    double smallest = std::numeric_limits<double>::max();
    for (const Class::Member& member : keys.members) {
      if (!includes(set, only(member.relation))) continue;
      log -= std::log(member.profile.domain);
      smallest = std::min(smallest, member.profile.domain);
    }
    log += std::log(smallest);
  }
  for (const Predicate& predicate : predicates) {
    if (includes(set, predicate.needs)) log += std::log(predicate.selectivity);
  }
  RelationSet corrected = 0;
  for (const auto& [relation, earlier, factor] : correlations) {
    if (!includes(set & ~corrected, only(relation)) || !includes(set, only(earlier))) continue;
    log += std::log(factor);
    corrected |= only(relation);
  }
  for (const auto& [needs, factor] : overlaps) log += includes(set, needs) ? std::log(factor) : 0;
  constexpr double kMaxLog = 69;
  return log > 0 ? std::exp(std::min(log, kMaxLog)) : 1;
}

bool startsJoinGraph(const Node& node) {
  const auto* join = belowFilter(node).as<Join>();
  return join != nullptr && join->kind != JoinKind::Full;
}

JoinGraph makeJoinGraph(NodePtr root, const JoinAnalyses& analyses,
                        FunctionRef<void(NodePtr&)> prepare) {
  return GraphMaker(analyses, prepare).make(std::move(root));
}

}  // namespace kiln::optimizer
