#include "QueryEngine/Optimizer/Optimizer.h"

#include <limits>

#include "QueryEngine/Optimizer/Estimator.h"
#include "QueryEngine/Optimizer/Passes.h"
#include "Shared/Forced.h"

namespace kiln::optimizer {
namespace {

/// Mirrors Right, RightSemi and RightAnti joins, and forgets what an earlier `optimize` added.
void normalize(Plan& plan) {
  rewriteBottomUp(plan, [](NodePtr& node) {
    if (auto* scan = node->as<Scan>()) scan->keyFilters.clear();
    if (auto* scan = node->as<SharedScan>()) scan->keyFilters.clear();
    if (auto* join = node->as<Join>()) {
      using enum JoinKind;
      if (join->kind == Right || join->kind == RightSemi || join->kind == RightAnti) {
        swapSides(*node);
      }
    }
  });
}

/// Tells a Sort how many rows the Limit above it takes.
void limitSorts(Plan& plan) {
  rewriteBottomUp(plan, [](NodePtr& node) {
    constexpr uint64_t kAll = std::numeric_limits<uint64_t>::max();
    const auto* limit = node->as<Limit>();
    if (limit == nullptr || !limit->count || *limit->count >= kAll - limit->offset) return;
    Node* below = node->inputs[0].get();
    while (below->as<Compute>()) below = below->inputs[0].get();
    auto* sort = below->as<Sort>();
    if (sort == nullptr) return;
    sort->limit = std::min(sort->limit.value_or(kAll), limit->offset + *limit->count);
    if (limit->offset == 0) node = std::move(node->inputs[0]);
  });
}

void forceEstimates(Plan& plan) {
  const bool low = isForced(Forced::LowEstimates);
  if (!low && !isForced(Forced::HighEstimates)) return;
  rewriteBottomUp(plan, [low](NodePtr& node) { node->estimatedRows = low ? 1 : 40'000; });
}

void tidy(Plan& plan) {
  pruneColumns(plan);
  inlineSharedNodes(plan);
  removeRenames(plan);
  liftComputes(plan);
  pruneColumns(plan);
}

/// The rewrites that always pay. They open chances for each other, so they run after each bigger
/// step.
void simplify(Plan& plan, Tables tables) {
  tidy(plan);
  simplifyJoins(plan, tables);
  pushDownFilters(plan, tables);
  tidy(plan);
}

void runPasses(Plan& plan, Tables tables) {
  normalize(plan);
  expandAggregates(plan);
  useKeysOfNestedValues(plan);
  simplify(plan, tables);
  do {
    simplify(plan, tables);
  } while (removeDelimiter(plan, tables));
  keepOnlyExtremes(plan, tables);
  dropLowRanks(plan, tables);
  groupWholePartitions(plan);
  duplicateCheapSharedNodes(plan, tables);
  addImpliedFilters(plan, tables);
  simplify(plan, tables);
  groupBelowUnions(plan, tables);
  pushDownAggregates(plan, tables);
  simplifyAggregates(plan, tables);
  simplify(plan, tables);
  limitSorts(plan);

  Estimator estimator(plan, tables);
  orderJoins(plan, tables, estimator);
  splitWideAggregates(plan, estimator);
  finishJoins(plan, tables);
  placeKeyFilters(plan, tables, estimator);
  pruneColumns(plan);
}

}  // namespace
}  // namespace kiln::optimizer

void kiln::optimize(Plan& plan, std::span<const TablePtr> tables) {
  optimizer::runPasses(plan, tables);
  optimizer::forceEstimates(plan);
}
