#include "QueryEngine/Optimizer/Optimizer.h"

#include <algorithm>

namespace kiln {
namespace {

double crudeRows(const Node& node, const Plan& plan, std::span<const TablePtr> tables) {
  if (const auto* scan = node.as<Scan>()) return static_cast<double>(tables[scan->table]->rows());
  if (const auto* scan = node.as<SharedScan>()) return plan.shared[scan->index]->estimatedRows;
  if (const auto* values = node.as<Values>()) return static_cast<double>(values->rows.size());
  if (const auto* series = node.as<Series>()) return static_cast<double>(series->count);
  double rows = 0;
  for (const NodePtr& input : node.inputs) {
    rows = node.as<UnionAll>() ? rows + input->estimatedRows : std::max(rows, input->estimatedRows);
  }
  if (const auto* aggregate = node.as<Aggregate>()) return aggregate->keys.empty() ? 1 : rows / 4;
  return node.as<Filter>() ? rows / 2 : rows;
}

}  // namespace

void optimize(Plan& plan, std::span<const TablePtr> tables) {
  pruneColumns(plan);
  uint32_t joins = 0;
  const auto annotate = [&](Node& node) {
    node.estimatedRows = std::max(1.0, crudeRows(node, plan, tables));
    if (auto* join = node.as<Join>()) join->id = ++joins;
  };
  for (const NodePtr& shared : plan.shared) forEachNode(*shared, annotate);
  forEachNode(*plan.root, annotate);
}

}  // namespace kiln
