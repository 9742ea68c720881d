#include "QueryEngine/Optimizer/Region.h"

namespace kiln::optimizer {
namespace {

void collect(NodePtr& slot, const ErrorProver& errors, Region& region) {
  const auto* filter = slot->as<Filter>();
  const auto* join = slot->as<Join>();
  const bool opens = filter != nullptr || (join != nullptr && join->kind == JoinKind::Inner);
  if (!opens || errors.canFail(*slot)) {
    region.relations.push_back(&slot);
    return;
  }
  for (NodePtr& input : slot->inputs) collect(input, errors, region);
  if (join != nullptr) {
    for (const Join::Key& key : join->keys) region.conditions.push_back(asCondition(key));
  }
  for (const ExprPtr& condition : join != nullptr ? join->conditions : filter->conditions) {
    splitConjunction(condition, region.conditions);
  }
}

void addKey(Cut& cut, const Join::Key& key) {
  const auto earlier = std::ranges::find_if(
      cut.keys, [&](const Join::Key& other) { return sameExpr(*other.probe, *key.probe); });
  if (earlier == cut.keys.end()) {
    cut.keys.push_back(key);
  } else {
    cut.inner.conditions.push_back(asCondition({earlier->build, key.build, key.nullSafe}));
  }
}

}  // namespace

Region regionAt(NodePtr& slot, const ErrorProver& errors) {
  Region region;
  collect(slot, errors, region);
  return region;
}

Cut cutRegion(const Region& region, FunctionRef<bool(const Node&)> isOuter) {
  Cut cut;
  for (NodePtr* relation : region.relations) {
    (isOuter(**relation) ? cut.outer : cut.inner).relations.push_back(relation);
  }
  const ColumnSet outer = columnsOf(cut.outer);
  const ColumnSet inner = columnsOf(cut.inner);
  for (const ExprPtr& condition : region.conditions) {
    const std::optional<Join::Key> key = asKey(*condition, outer, inner);
    if (key && key->probe->isColumn()) {
      addKey(cut, *key);
    } else if (inner.covers(*condition)) {
      cut.inner.conditions.push_back(condition);
    } else {
      (outer.covers(*condition) ? cut.outer.conditions : cut.mixed).push_back(condition);
    }
  }
  return cut;
}

ColumnSet columnsOf(const Region& region) {
  ColumnSet columns;
  for (const NodePtr* relation : region.relations) columns.add(columnsOf(**relation));
  return columns;
}

bool isConnected(const Region& region) {
  std::vector<ColumnSet> apart;
  for (const NodePtr* relation : region.relations) apart.push_back(columnsOf(**relation));
  if (apart.empty()) return false;
  ColumnSet reached = std::move(apart.back());
  apart.pop_back();
  while (!apart.empty()) {
    const auto next = std::ranges::find_if(apart, [&](const ColumnSet& columns) {
      return std::ranges::any_of(region.conditions, [&](const ExprPtr& condition) {
        return asKey(*condition, reached, columns).has_value();
      });
    });
    if (next == apart.end()) return false;
    reached.add(*next);
    apart.erase(next);
  }
  return true;
}

NodePtr assemble(const Region& region) {
  NodePtr product;
  for (NodePtr* relation : region.relations) {
    product =
        product ? makeNode(Join{}, std::move(product), std::move(*relation)) : std::move(*relation);
  }
  return filtered(std::move(product), region.conditions);
}

bool isDelimiter(const Node& node) {
  const auto* aggregate = node.as<Aggregate>();
  return aggregate != nullptr && aggregate->functions.empty() && !aggregate->keys.empty() &&
         node.inputs[0]->as<SharedScan>() != nullptr &&
         std::ranges::all_of(aggregate->keys,
                             [](const auto& key) { return key.value->isColumn(); });
}

}  // namespace kiln::optimizer
