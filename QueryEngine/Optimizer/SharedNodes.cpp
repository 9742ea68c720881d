#include <algorithm>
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

std::vector<int> countReaders(Plan& plan) {
  std::vector<int> readers(plan.shared.size());
  rewriteBottomUp(plan, [&](NodePtr& node) {
    if (const auto* scan = node->as<SharedScan>()) ++readers[scan->index];
  });
  return readers;
}

/// Of the table that a filter of one reads; 0 for any other node.
uint64_t rowsScanned(const Node& node, Tables tables) {
  if (const auto* scan = node.as<Scan>()) return tables[scan->table]->rows();
  return node.inputs.size() == 1 && isCheapToRepeat(node) ? rowsScanned(*node.inputs[0], tables)
                                                          : 0;
}

/// Whether it joins a table with a far smaller one, which costs less than storing the rows.
bool isCheapJoin(const Node& node, Tables tables) {
  constexpr uint64_t kLeastRatio = 64;
  const auto isColumn = [](const Compute::Definition& each) { return each.value->isColumn(); };
  if (const auto* compute = node.as<Compute>())
    return std::ranges::all_of(compute->definitions, isColumn) &&
           isCheapJoin(*node.inputs[0], tables);
  const auto* join = node.as<Join>();
  const auto joinsColumns = [](const Join::Key& key) {
    return key.probe->isColumn() && key.build->isColumn();
  };
  if (join == nullptr || join->kind != JoinKind::Inner || join->keys.empty() ||
      !join->conditions.empty() || !std::ranges::all_of(join->keys, joinsColumns)) {
    return false;
  }
  const auto [less, more] =
      std::minmax({rowsScanned(*node.inputs[0], tables), rowsScanned(*node.inputs[1], tables)});
  return less > 0 && less * kLeastRatio <= more;
}

}  // namespace

void inlineSharedNodes(Plan& plan) {
  const std::vector<int> readers = countReaders(plan);
  rewriteBottomUp(plan, [&](NodePtr& node) {
    const auto* scan = node->as<SharedScan>();
    if (scan == nullptr || readers[scan->index] != 1) return;
    // The empty stand-in has no reader, so the next pruning removes it.
    NodePtr shared = std::exchange(plan.shared[scan->index], makeNode(Values{}));
    node = readAs(plan, *scan, std::move(shared), {});
  });
}

void duplicateCheapSharedNodes(Plan& plan, Tables tables) {
  constexpr int kMostRepeatedJoins = 3;
  const std::vector<int> readers = countReaders(plan);
  rewriteBottomUp(plan, [&](NodePtr& node) {
    const auto* scan = node->as<SharedScan>();
    if (scan == nullptr) return;
    const Node& shared = *plan.shared[scan->index];
    if (!isCheapToRepeat(shared) &&
        (readers[scan->index] > kMostRepeatedJoins || !isCheapJoin(shared, tables))) {
      return;
    }
    Renames renames;
    NodePtr copy = copyWithNewColumns(plan, shared, renames);
    node = readAs(plan, *scan, std::move(copy), renames);
  });
}

}  // namespace kiln::optimizer
