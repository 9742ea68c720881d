#include "QueryEngine/Execution/Parts/PlanPlace.h"

#include <algorithm>
#include <utility>

#include "QueryEngine/Optimizer/Partial.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

bool findWay(const Node& from, const Node& to, std::vector<size_t>& way) {
  if (&from == &to) return true;
  for (size_t i = 0; i < from.inputs.size(); ++i) {
    way.push_back(i);
    if (findWay(*from.inputs[i], to, way)) return true;
    way.pop_back();
  }
  return false;
}

template <typename AnyPlan>
auto& slotAt(AnyPlan& plan, const PlanPlace& place) {
  auto* slot = place.shared ? &plan.shared[*place.shared] : &plan.root;
  for (const size_t input : place.inputs) slot = &(*slot)->inputs[input];
  return *slot;
}

}  // namespace

PlanPlace PlanPlace::of(const Plan& plan, const Node& node) {
  PlanPlace place;
  for (size_t i = 0; i < plan.shared.size(); ++i) {
    if (plan.shared[i] && findWay(*plan.shared[i], node, place.inputs)) return {i, place.inputs};
  }
  const bool found = findWay(*plan.root, node, place.inputs);
  KILN_CHECK(found);
  return place;
}

NodePtr& PlanPlace::in(Plan& plan) const { return slotAt(plan, *this); }

const NodePtr& PlanPlace::in(const Plan& plan) const { return slotAt(plan, *this); }

bool PlanPlace::isAbove(const PlanPlace& other) const {
  return shared == other.shared && inputs.size() < other.inputs.size() &&
         std::equal(inputs.begin(), inputs.end(), other.inputs.begin());
}

PlanPlace PlanPlace::parent() const { return {shared, {inputs.begin(), inputs.end() - 1}}; }

PlanPlace PlanPlace::input(size_t position) const {
  PlanPlace below = *this;
  below.inputs.push_back(position);
  return below;
}

std::vector<Node*> PlanPlace::upTo(const PlanPlace& top, Plan& plan) const {
  std::vector<Node*> path{in(plan).get()};
  for (PlanPlace place = *this; place.inputs.size() > top.inputs.size();) {
    place = place.parent();
    path.push_back(place.in(plan).get());
  }
  return path;
}

PlanPlace PlanPlace::sink(const Plan& plan) const {
  const bool streams = !isTop() && inputs.back() == 0 && distributesOver(*parent().in(plan), 0);
  return streams ? parent().sink(plan) : *this;
}

PlanPlace PlanPlace::source(const Plan& plan) const {
  return distributesOver(*in(plan), 0) ? input(0).source(plan) : *this;
}

std::optional<PlanPlace> onlyScanOf(const QueryInput& query, const Table& table) {
  std::vector<const Node*> scans;
  forEachNode(query.plan, [&](const Node& node) {
    const auto* scan = node.as<Scan>();
    if (scan != nullptr && query.tables[scan->table].get() == &table) scans.push_back(&node);
  });
  if (scans.size() != 1) return std::nullopt;
  PlanPlace place = PlanPlace::of(query.plan, *scans[0]);
  return place.shared ? std::nullopt : std::optional(std::move(place));
}

QueryInput copyOf(const QueryInput& query) {
  return {.plan = clonePlan(query.plan),
          .tables = query.tables,
          .evaluator = query.evaluator,
          .delegation = std::min(query.delegation, Delegation::Lookups),
          .timeZone = query.timeZone,
          .functions = query.functions,
          .floatSums = query.floatSums};
}

std::vector<const Node*> allNodes(const Plan& plan) {
  std::vector<const Node*> nodes;
  forEachNode(plan, [&nodes](const Node& node) { nodes.push_back(&node); });
  return nodes;
}

void narrowTo(QueryInput& query, const PlanPlace& place) {
  Plan& plan = query.plan;
  NodePtr node = std::move(place.in(plan));
  if (place.shared) plan.shared[*place.shared].reset();  // What is left of it has a hole.
  plan.outputs.clear();
  for (const ColumnId column : node->output) {
    plan.outputs.push_back({plan.columns[column].name, column});
  }
  if (plan.outputs.empty()) {  // Rows need a column to be counted.
    const ColumnId column = plan.addColumn("row", TypeId::Boolean);
    const double rows = node->estimatedRows;
    node = makeNode(Compute{{{column, literal(Int128{1}, TypeId::Boolean)}}}, std::move(node));
    node->estimatedRows = rows;
    plan.outputs.push_back({"row", column});
  }
  plan.root = std::move(node);
}

PlanPlace splitAt(Plan& plan, const PlanPlace& place, bool distinctValuesAreApart) {
  Node& partial = **splitAggregate(plan, place.in(plan), distinctValuesAreApart);
  partial.output = availableColumns(partial);
  std::ranges::sort(partial.output);
  return PlanPlace::of(plan, partial);
}

void replaceWithTable(QueryInput& query, NodePtr& node, TablePtr table) {
  Scan scan{.table = query.tables.size()};
  for (size_t i = 0; i < node->output.size(); ++i) scan.columns.push_back({i, node->output[i]});
  node->op = std::move(scan);
  node->inputs.clear();
  node->estimatedRows = static_cast<double>(table->rows());
  query.tables.push_back(std::move(table));
}

}  // namespace kiln
