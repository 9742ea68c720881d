// A correlated subquery arrives as `outer JOIN f(D)`, where the delimiter D holds the distinct
// values of the outer query's correlated columns, and the join matches those columns with D's. That
// needs the outer query stored and grouped. Three rewrites do without D:
//
// - Where f merely extends each row of D, it can extend the outer rows themselves.
// - Where f equates each column of D with one of its own, those can stand in for D's. It then also
//   yields rows for values that the outer query lacks, which the join ignores; a key filter usually
//   keeps them from being computed.
// - Where f is only joins and filters, what it says about D can move into the join.

#include "QueryEngine/Optimizer/Passes.h"
#include "QueryEngine/Optimizer/Region.h"
#include "QueryEngine/Optimizer/RowProver.h"

namespace kiln::optimizer {
namespace {

/// The column of a shared node whose values a column holds.
struct Origin {
  const SharedScan* scan = nullptr;
  ColumnId source = 0;
};

Origin originOf(const Node& node, ColumnId column) {
  if (const auto* scan = node.as<SharedScan>()) {
    const auto binding = std::ranges::find(scan->columns, column, &SharedScan::Binding::column);
    return binding == scan->columns.end() ? Origin{} : Origin{scan, binding->source};
  }
  if (const auto* aggregate = node.as<Aggregate>()) {
    const auto key = std::ranges::find(aggregate->keys, column, &Aggregate::Key::column);
    if (key == aggregate->keys.end() || !key->value->isColumn()) return {};
    return originOf(*node.inputs[0], key->value->column);
  }
  if (node.as<AsofJoin>()) return originOf(*node.inputs[0], column);
  const auto* join = node.as<Join>();
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (!yieldsInput(node, i) || (join != nullptr && padsInput(join->kind, i))) continue;
    if (const Origin origin = originOf(*node.inputs[i], column); origin.scan) return origin;
  }
  return {};
}

/// A key of the join whose probe side comes from a shared node, followed into the build side.
struct Link {
  size_t key;
  Origin origin;
  ColumnId column;
};
using Links = std::vector<Link>;

Links linksOf(const Node& node) {
  const std::vector<Join::Key>& keys = node.as<Join>()->keys;
  Links links;
  for (size_t i = 0; i < keys.size(); ++i) {
    const Join::Key& key = keys[i];
    if (!key.probe->isColumn() || !key.build->isColumn()) continue;
    if (!key.probe->type.equalMeansSame()) continue;
    const Origin origin = originOf(*node.inputs[0], key.probe->column);
    if (origin.scan != nullptr) links.push_back({i, origin, key.build->column});
  }
  return links;
}

/// The link of each column of `node`, if it is a delimiter with a row for each probe row.
Links matchDelimiter(const Node& node, const Links& links) {
  if (!isDelimiter(node)) return {};
  Links matched;
  for (const Aggregate::Key& key : node.as<Aggregate>()->keys) {
    const Origin own = originOf(node, key.column);
    const auto link = std::ranges::find_if(links, [&](const Link& candidate) {
      const Origin& origin = candidate.origin;
      return candidate.column == key.column && origin.scan->index == own.scan->index &&
             origin.source == own.source &&
             (matched.empty() || origin.scan == matched.front().origin.scan);
    });
    if (link == links.end()) return {};
    matched.push_back(*link);
  }
  return matched;
}

Links linksBelow(const Aggregate& aggregate, const Links& links) {
  Links below;
  for (const Link& link : links) {
    const auto key = std::ranges::find(aggregate.keys, link.column, &Aggregate::Key::column);
    if (key == aggregate.keys.end() || !key->value->isColumn()) continue;
    below.push_back({link.key, link.origin, key->value->column});
  }
  return below;
}

/// Whether each row that the node yields stems from one row of its first input alone.
bool worksRowByRow(const Node& node) {
  const auto* join = node.as<Join>();
  return join != nullptr ? join->kind != JoinKind::Full : node.as<Filter>() || node.as<Compute>();
}

bool keepsEveryRow(const Node& node) {
  const auto* join = node.as<Join>();
  if (join == nullptr) return node.as<Compute>() != nullptr;
  return join->kind == JoinKind::Left || join->kind == JoinKind::Single ||
         join->kind == JoinKind::Mark;
}

/// Takes the keys of `links` out of the join. The rows that these rejected for a NULL are now
/// rejected by conditions.
void removeKeys(Join& join, const Links& links) {
  for (const Link& link : links) {
    Join::Key& key = join.keys[link.key];
    if (!key.nullSafe) join.conditions.push_back(isNotNull(key.probe));
    key.probe = nullptr;
  }
  std::erase_if(join.keys, [](const Join::Key& key) { return !key.probe; });
}

class DelimiterRemover {
 public:
  DelimiterRemover(const Plan& plan, Tables tables, const ErrorProver& errors, NodePtr& slot)
      : plan_(plan), tables_(tables), errors_(errors), slot_(slot), join_(*slot->as<Join>()) {}

  bool run() {
    const Links links = linksOf(*slot_);
    if (links.empty() || join_.kind == JoinKind::Full) return false;
    // A Single join cannot be mirrored, so nothing else would keep its build side small.
    return extendOuterRows(links) || (join_.kind != JoinKind::Single && !keysCanFail() &&
                                      replaceBelow(slot_->inputs[1], links));
  }

 private:
  bool keysCanFail() const {
    return std::ranges::any_of(join_.keys,
                               [&](const Join::Key& key) { return errors_.canFail(*key.build); });
  }

  bool extendOuterRows(const Links& links) {
    using enum JoinKind;
    const bool inner = join_.kind == Inner;
    if (!inner && join_.kind != Left && join_.kind != Single) return false;
    std::vector<Node*> chain;
    NodePtr* bottom = &slot_->inputs[1];
    while (inner ? worksRowByRow(**bottom) : keepsEveryRow(**bottom)) {
      chain.push_back(bottom->get());
      bottom = &(*bottom)->inputs.front();
    }
    const Links matched = matchDelimiter(**bottom, links);
    if (matched.empty() || (!inner && !matchesEveryProbeRow(matched))) return false;

    std::vector<Compute::Definition> values;
    for (const Link& link : matched) values.push_back({link.column, join_.keys[link.key].probe});
    for (Node* node : chain) {
      auto* join = node->as<Join>();
      if (join_.kind == Single && join != nullptr && join->kind == Left) join->kind = Single;
    }
    Conditions remaining;
    if (inner) {
      removeKeys(join_, matched);
      for (const Join::Key& key : join_.keys) remaining.push_back(asCondition(key));
      remaining.insert(remaining.end(), join_.conditions.begin(), join_.conditions.end());
    }
    *bottom = computed(std::move(slot_->inputs[0]), std::move(values));
    slot_ = filtered(std::move(slot_->inputs[1]), remaining);
    return true;
  }

  bool matchesEveryProbeRow(const Links& matched) const {
    if (!join_.conditions.empty() || join_.keys.size() != matched.size()) return false;
    const ColumnSet nonNull = RowProver(plan_, tables_).factsOf(*slot_->inputs[0]).nonNull;
    return std::ranges::all_of(join_.keys, [&](const Join::Key& key) {
      return key.nullSafe || isNeverNull(*key.probe, nonNull);
    });
  }

  /// Looks for the delimiter along paths on which rows for extra values disturb no others.
  bool replaceBelow(NodePtr& slot, const Links& links) {
    const Region region = regionAt(slot, errors_);
    for (NodePtr* relation : region.relations) {
      Node& node = **relation;
      if (const Links matched = matchDelimiter(node, links); !matched.empty()) {
        const auto isThisOne = [&](const Node& other) { return &other == &node; };
        return replace(slot, cutRegion(region, isThisOne), matched);
      }
      if (errors_.canFail(node)) continue;
      if (const auto* aggregate = node.as<Aggregate>()) {
        if (replaceBelow(node.inputs[0], linksBelow(*aggregate, links))) return true;
      } else if (worksRowByRow(node) && replaceBelow(node.inputs[0], links)) {
        return true;
      }
    }
    return false;
  }

  /// `cut` has the delimiter as its outer part.
  bool replace(NodePtr& slot, Cut cut, Links unbound) {
    Compute standIns;
    for (const Join::Key& key : cut.keys) {
      standIns.definitions.push_back({key.probe->column, key.build});
      if (!key.nullSafe) cut.inner.conditions.push_back(isNotNull(key.build));
      std::erase_if(unbound, [&](const Link& link) { return link.column == key.probe->column; });
    }
    if (cut.keys.empty() || (!unbound.empty() && !canMoveIntoJoin(slot, unbound))) return false;

    const ColumnSet inner = columnsOf(cut.inner);
    Conditions correlated;
    cut.mixed.insert(cut.mixed.end(), cut.outer.conditions.begin(), cut.outer.conditions.end());
    for (const ExprPtr& original : cut.mixed) {
      const ExprPtr condition = inlineDefinitions(original, standIns);
      if (!condition) return false;
      const bool isInner = inner.covers(*condition);
      if (isInner && errors_.canFail(*condition)) return false;  // For a value that D lacks.
      (isInner ? cut.inner.conditions : correlated).push_back(condition);
    }
    if (!isConnected(cut.inner)) return false;

    slot = computed(assemble(cut.inner), std::move(standIns.definitions));
    if (!unbound.empty()) moveIntoJoin(correlated, unbound);
    return true;
  }

  bool canMoveIntoJoin(const NodePtr& slot, const Links& unbound) const {
    if (&slot != &slot_->inputs[1] || join_.kind == JoinKind::Mark) return false;
    ColumnSet usedElsewhere(slot_->output);
    for (size_t i = 0; i < join_.keys.size(); ++i) {
      const bool isLinked = std::ranges::find(unbound, i, &Link::key) != unbound.end();
      if (!isLinked) usedElsewhere.add(*join_.keys[i].build);
    }
    return std::ranges::none_of(
        unbound, [&](const Link& link) { return usedElsewhere.contains(link.column); });
  }

  void moveIntoJoin(const Conditions& correlated, const Links& unbound) {
    const std::vector<Join::Key> keys = join_.keys;
    join_.conditions.insert(join_.conditions.begin(), correlated.begin(), correlated.end());
    removeKeys(join_, unbound);
    substituteIn(*slot_, [&](ColumnId column) -> ExprPtr {
      const auto link = std::ranges::find(unbound, column, &Link::column);
      return link == unbound.end() ? nullptr : keys[link->key].probe;
    });
  }

  const Plan& plan_;
  Tables tables_;
  const ErrorProver& errors_;
  NodePtr& slot_;
  Join& join_;
};

}  // namespace

bool removeDelimiter(Plan& plan, Tables tables) {
  if (plan.shared.empty()) return false;
  const ErrorProver errors(plan, tables, /*widensDelimiters=*/true);
  bool removed = false;
  rewriteBottomUp(plan, [&](NodePtr& node) {
    if (!removed && node->as<Join>()) removed = DelimiterRemover(plan, tables, errors, node).run();
  });
  return removed;
}

}  // namespace kiln::optimizer
