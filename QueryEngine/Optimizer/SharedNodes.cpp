#include <unordered_map>
#include <utility>

#include "QueryEngine/Optimizer/Passes.h"

namespace kiln::optimizer {
namespace {

using Renames = std::unordered_map<ColumnId, ColumnId>;

/// `node`, with the column names that `scan` gave it.
NodePtr readAs(const Plan& plan, const SharedScan& scan, NodePtr node, const Renames& renames) {
  std::vector<Compute::Definition> definitions;
  for (const auto& [source, column] : scan.columns) {
    const auto renamed = renames.find(source);
    definitions.push_back({column, plan.ref(renamed == renames.end() ? source : renamed->second)});
  }
  return computed(std::move(node), std::move(definitions));
}

bool isCheap(const Expr& expr) {
  if (expr.kind != Expr::Kind::Call) return true;
  return hasFact(expr, Fact::Cheap) &&
         std::ranges::all_of(expr.args, [](const ExprPtr& arg) { return isCheap(*arg); });
}

/// Whether running the node again costs less than storing its rows and reading them back.
bool isCheap(const Node& node) {
  if (node.as<Scan>() || node.as<Series>()) return true;
  if (!node.as<Filter>() && !node.as<Compute>()) return false;
  bool cheap = true;
  forEachExpr(node, [&](const ExprPtr& expr) { cheap = cheap && isCheap(*expr); });
  return cheap && isCheap(*node.inputs[0]);
}

NodePtr copyCheapNode(Plan& plan, const Node& node, Renames& renames) {
  NodePtr copy = makeNode(node.op);
  for (const NodePtr& input : node.inputs) {
    copy->inputs.push_back(copyCheapNode(plan, *input, renames));
  }
  forEachDefinition(*copy, [&](ColumnId& column) {
    const ColumnId fresh = plan.addColumn(plan.columns[column].name, plan.columns[column].type);
    renames[column] = fresh;
    column = fresh;
  });
  substituteIn(*copy, [&](ColumnId column) { return plan.ref(renames.at(column)); });
  return copy;
}

}  // namespace

void inlineSharedNodes(Plan& plan) {
  std::vector<int> readers(plan.shared.size());
  rewriteBottomUp(plan, [&](NodePtr& node) {
    if (const auto* scan = node->as<SharedScan>()) ++readers[scan->index];
  });
  rewriteBottomUp(plan, [&](NodePtr& node) {
    const auto* scan = node->as<SharedScan>();
    if (scan == nullptr || readers[scan->index] != 1) return;
    // The empty stand-in has no reader, so the next pruning removes it.
    NodePtr shared = std::exchange(plan.shared[scan->index], makeNode(Values{}));
    node = readAs(plan, *scan, std::move(shared), {});
  });
}

void duplicateCheapSharedNodes(Plan& plan) {
  rewriteBottomUp(plan, [&](NodePtr& node) {
    const auto* scan = node->as<SharedScan>();
    if (scan == nullptr || !isCheap(*plan.shared[scan->index])) return;
    Renames renames;
    NodePtr copy = copyCheapNode(plan, *plan.shared[scan->index], renames);
    node = readAs(plan, *scan, std::move(copy), renames);
  });
}

}  // namespace kiln::optimizer
