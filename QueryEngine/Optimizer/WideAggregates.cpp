#include <map>

#include "QueryEngine/Optimizer/Estimator.h"
#include "QueryEngine/Optimizer/Passes.h"

namespace kiln::optimizer {
namespace {

using Functions = std::vector<Aggregate::Function>;

constexpr size_t kMostWeight = 100;
constexpr size_t kWeightOfPart = 40;
constexpr double kMostGroups = 100'000;

/// About how many accumulators they take.
size_t weightOf(const Functions& functions) {
  size_t weight = 0;
  for (const auto& function : functions) weight += hasFact(function, Fact::Folds) ? 1 : 4;
  return weight;
}

/// Those of one column stay together, since they share accumulators and a pass over it.
std::vector<Functions> partsOf(const Functions& functions) {
  std::map<ColumnId, Functions> byColumn;
  for (const Aggregate::Function& function : functions) {
    ColumnId last = 0;
    for (const ExprPtr& arg : function.args) {
      forEachColumn(*arg, [&](ColumnId column) { last = std::max(last, column); });
    }
    byColumn[last].push_back(function);
  }
  std::vector<Functions> parts;
  for (const auto& [column, some] : byColumn) {
    for (size_t i = 0; i < some.size(); ++i) {
      const size_t most = i == 0 ? kWeightOfPart : kMostWeight;
      if (parts.empty() || weightOf(parts.back()) >= most) parts.emplace_back();
      parts.back().push_back(some[i]);
    }
  }
  return parts;
}

NodePtr split(Plan& plan, NodePtr whole) {
  const std::vector<Aggregate::Key> keys = whole->as<Aggregate>()->keys;
  const Node& input = *whole->inputs[0];
  std::vector<Functions> parts = partsOf(whole->as<Aggregate>()->functions);
  whole->as<Aggregate>()->functions = std::move(parts[0]);
  for (Functions& functions : std::span(parts).subspan(1)) {
    Renames renames;
    NodePtr part =
        makeNode(Aggregate{keys, std::move(functions)}, copyWithNewColumns(plan, input, renames));
    substituteIn(*part, [&](ColumnId column) { return plan.ref(renames.at(column)); });
    Join join;
    for (Aggregate::Key& key : part->as<Aggregate>()->keys) {
      const ExprPtr original = plan.ref(key.column);
      key.column = plan.addColumn(plan.columns[key.column].name, original->type);
      join.keys.push_back({original, plan.ref(key.column), true});
    }
    whole = makeNode(std::move(join), std::move(whole), std::move(part));
  }
  return whole;
}

}  // namespace

void splitWideAggregates(Plan& plan, Estimator& estimator) {
  rewriteBottomUp(plan, [&](NodePtr& node) {
    const auto* aggregate = node->as<Aggregate>();
    if (aggregate != nullptr && weightOf(aggregate->functions) > kMostWeight &&
        isCheapToRepeat(*node->inputs[0]) && estimator.estimate(*node).rows <= kMostGroups) {
      node = split(plan, std::move(node));
    }
  });
}

}  // namespace kiln::optimizer
