#include <utility>

#include "QueryEngine/Optimizer/Passes.h"

namespace kiln::optimizer {
namespace {

/// `node`, with the column names that `scan` gave it.
NodePtr readAs(const Plan& plan, const SharedScan& scan, NodePtr node, const Renames& renames) {
  std::vector<Compute::Definition> definitions;
  for (const auto& [source, column] : scan.columns) {
    const auto renamed = renames.find(source);
    definitions.push_back({column, plan.ref(renamed == renames.end() ? source : renamed->second)});
  }
  return computed(std::move(node), std::move(definitions));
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
    if (scan == nullptr || !isCheapToRepeat(*plan.shared[scan->index])) return;
    Renames renames;
    NodePtr copy = copyWithNewColumns(plan, *plan.shared[scan->index], renames);
    node = readAs(plan, *scan, std::move(copy), renames);
  });
}

}  // namespace kiln::optimizer
