#include <iterator>
#include <unordered_map>

#include "QueryEngine/Optimizer/Passes.h"

namespace kiln::optimizer {
namespace {

using Definitions = std::vector<Compute::Definition>;

/// A Compute over groups or constants stands in no join's way, and has few rows where it is.
bool isBetterLeft(const Node& compute) {
  const Node* input = compute.inputs[0].get();
  if (input->as<Filter>()) input = input->inputs[0].get();
  return input->as<Aggregate>() != nullptr || input->as<Values>() != nullptr;
}

bool canLift(const Node& node, size_t input) {
  const auto* compute = node.inputs[input]->as<Compute>();
  if (compute == nullptr || isBetterLeft(*node.inputs[input])) return false;
  // Padding must turn a computed column to NULL, so it has to exist by then.
  const auto* join = node.as<Join>();
  if (join != nullptr ? padsInput(join->kind, input) : !node.as<Filter>()) return false;
  bool fits = true;
  forEachExpr(node, [&](const ExprPtr& expr) { fits = fits && inlineDefinitions(expr, *compute); });
  return fits;
}

void liftFromInputs(NodePtr& slot) {
  Definitions lifted;
  for (size_t i = 0; i < slot->inputs.size(); ++i) {
    if (!canLift(*slot, i)) continue;
    const NodePtr node = std::move(slot->inputs[i]);
    Compute& compute = *node->as<Compute>();
    forEachExpr(*slot, [&](ExprPtr& expr) { expr = inlineDefinitions(expr, compute); });
    if (yieldsInput(*slot, i)) std::ranges::move(compute.definitions, std::back_inserter(lifted));
    slot->inputs[i] = std::move(node->inputs[0]);
  }
  slot = computed(std::move(slot), std::move(lifted));
}

void mergeWithInput(Node& node) {
  auto* below = node.inputs[0]->as<Compute>();
  if (below == nullptr) return;
  std::ranges::move(node.as<Compute>()->definitions, std::back_inserter(below->definitions));
  node.op = std::move(*below);
  node.inputs[0] = std::move(node.inputs[0]->inputs[0]);
}

void propagateLiterals(Compute& compute) {
  std::unordered_map<ColumnId, ExprPtr> literals;
  for (auto& [column, value] : compute.definitions) {
    if (!literals.empty()) {
      value = foldConstants(substitute(value, [&](ColumnId used) -> ExprPtr {
        const auto found = literals.find(used);
        return found == literals.end() ? nullptr : found->second;
      }));
    }
    if (value->isLiteral()) literals[column] = value;
  }
}

}  // namespace

void removeRenames(Plan& plan) {
  std::vector<ExprPtr> original(plan.columns.size());
  const auto originalOf = [&](ColumnId column) { return original[column]; };
  const auto rename = [&](ColumnId& column) {
    if (original[column]) column = original[column]->column;
  };
  rewriteBottomUp(plan, [&](NodePtr& node) {
    if (auto* compute = node->as<Compute>()) {
      for (auto& [column, value] : compute->definitions) {
        value = substitute(value, originalOf);
        if (value->isColumn()) original[column] = value;
      }
      std::erase_if(compute->definitions, [](const auto& item) { return item.value->isColumn(); });
      if (compute->definitions.empty()) node = std::move(node->inputs[0]);
    } else if (auto* scan = node->as<SharedScan>()) {
      for (SharedScan::Binding& binding : scan->columns) rename(binding.source);
    } else if (auto* all = node->as<UnionAll>()) {
      for (auto& sources : all->sources) std::ranges::for_each(sources, rename);
    } else {
      substituteIn(*node, originalOf);
    }
  });
  for (Plan::Output& output : plan.outputs) rename(output.column);
}

void liftComputes(Plan& plan) {
  rewriteBottomUp(plan, [](NodePtr& node) {
    if (!node->as<Compute>()) {
      liftFromInputs(node);
      return;
    }
    mergeWithInput(*node);
    propagateLiterals(*node->as<Compute>());
  });
}

}  // namespace kiln::optimizer
