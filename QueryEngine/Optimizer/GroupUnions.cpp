#include <algorithm>

#include "QueryEngine/Optimizer/Estimator.h"
#include "QueryEngine/Optimizer/Partial.h"
#include "QueryEngine/Optimizer/Passes.h"
#include "Shared/Forced.h"

namespace kiln::optimizer {
namespace {

/// The union that an Aggregate reads, perhaps through a Compute.
Node* unionBelow(const Node& node) {
  Node* input = node.inputs[0].get();
  if (input->as<Compute>()) input = input->inputs[0].get();
  return input->as<UnionAll>() ? input : nullptr;
}

bool pays(const Node& node, const Node& all, Estimator& estimator) {
  constexpr double kLeastRowsOfInput = 1 << 19;  // To repay its further pipelines.
  constexpr double kLeastRowsPerGroup = 16;
  const auto inputs = static_cast<double>(all.inputs.size());
  const double rows = estimator.estimate(all).rows;
  return isForced(Forced::GroupedUnions) ||
         (rows >= kLeastRowsOfInput * inputs &&
          rows >= kLeastRowsPerGroup * estimator.estimate(node).rows);
}

/// A union with the columns of `partial`, whose inputs each do its work on one of its own union's.
NodePtr groupEachInput(Plan& plan, Node& partial) {
  Node& all = *unionBelow(partial);
  const UnionAll& op = *all.as<UnionAll>();
  NodePtr result = makeNode(UnionAll{});
  UnionAll& united = *result->as<UnionAll>();
  forEachDefinition(partial, [&](ColumnId column) { united.columns.push_back(column); });
  for (size_t i = 0; i < all.inputs.size(); ++i) {
    Renames renames;
    for (size_t k = 0; k < op.columns.size(); ++k) renames[op.columns[k]] = op.sources[i][k];
    NodePtr input = std::move(all.inputs[i]);
    if (const Node& below = *partial.inputs[0]; &below != &all)
      input = copyOnto(plan, below, std::move(input), renames);
    result->inputs.push_back(copyOnto(plan, partial, std::move(input), renames));
    std::vector<ColumnId>& sources = united.sources.emplace_back();
    for (const ColumnId column : united.columns) sources.push_back(renames.at(column));
  }
  return result;
}

}  // namespace

void groupBelowUnions(Plan& plan, Tables tables) {
  Estimator estimator(plan, tables);
  rewriteBottomUp(plan, [&](NodePtr& node) {
    const auto* aggregate = node->as<Aggregate>();
    const Node* all = aggregate != nullptr ? unionBelow(*node) : nullptr;
    if (all == nullptr || !isRepeatable(*node) ||
        std::ranges::any_of(aggregate->functions, &Aggregate::Function::distinct) ||
        (node->inputs[0].get() != all && readsOrder(*node->inputs[0])) ||
        !pays(*node, *all, estimator)) {
      return;
    }
    NodePtr& partial = *splitAggregate(plan, node);
    partial = groupEachInput(plan, *partial);
  });
}

}  // namespace kiln::optimizer
