#include <algorithm>
#include <ranges>

#include "QueryEngine/Optimizer/ColumnSet.h"
#include "QueryEngine/Optimizer/Optimizer.h"

namespace kiln::optimizer {
namespace {

/// Erases from `items` the positions at which `columns` is not needed.
template <typename Item>
void keepPositions(std::vector<Item>& items, const std::vector<ColumnId>& columns,
                   const ColumnSet& needed) {
  std::vector<Item> kept;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (needed.contains(columns[i])) kept.push_back(std::move(items[i]));
  }
  items = std::move(kept);
}

template <typename AnyScan>
void pruneBindings(AnyScan& scan, ColumnSet needed) {
  for (const KeyFilter& filter : scan.keyFilters) needed.add(filter.column);
  std::erase_if(scan.columns, [&](const auto& item) { return !needed.contains(item.column); });
}

void pruneDefinitions(Compute& compute, ColumnSet needed) {
  for (const auto& [column, value] : std::views::reverse(compute.definitions)) {
    if (needed.contains(column)) needed.add(*value);
  }
  std::erase_if(compute.definitions,
                [&](const auto& item) { return !needed.contains(item.column); });
}

void pruneAggregate(Node& node, const ColumnSet& needed) {
  Aggregate& aggregate = *node.as<Aggregate>();
  std::erase_if(aggregate.functions,
                [&](const auto& item) { return !needed.contains(item.column); });
  std::erase_if(aggregate.keys,
                [&](const auto& key) { return key.dependent && !needed.contains(key.column); });
  if (aggregate.keys.empty() && aggregate.functions.empty()) {
    node.op = Values{.rows = {{}}};
    node.inputs.clear();
  }
}

/// Removes what the node itself defines in vain.
void pruneOperator(Node& node, const ColumnSet& needed) {
  const auto unused = [&](ColumnId column) { return !needed.contains(column); };
  if (auto* scan = node.as<Scan>()) {
    pruneBindings(*scan, needed);
  } else if (auto* shared = node.as<SharedScan>()) {
    pruneBindings(*shared, needed);
  } else if (auto* values = node.as<Values>()) {
    for (auto& row : values->rows) keepPositions(row, values->columns, needed);
    std::erase_if(values->columns, unused);
  } else if (auto* compute = node.as<Compute>()) {
    pruneDefinitions(*compute, needed);
  } else if (node.as<Aggregate>()) {
    pruneAggregate(node, needed);
  } else if (auto* all = node.as<UnionAll>()) {
    for (auto& sources : all->sources) keepPositions(sources, all->columns, needed);
    std::erase_if(all->columns, unused);
  } else if (auto* draw = node.as<Draw>()) {
    std::erase_if(draw->columns, unused);
  } else if (auto* window = node.as<Window>()) {
    std::erase_if(window->functions, [&](const auto& item) { return unused(item.call.column); });
  }
}

/// Whether the node yields just what its first input does.
bool isIdle(const Node& node, const ColumnSet& needed) {
  if (const auto* compute = node.as<Compute>()) return compute->definitions.empty();
  if (const auto* filter = node.as<Filter>()) return filter->conditions.empty();
  if (const auto* window = node.as<Window>()) return window->functions.empty();
  if (const auto* draw = node.as<Draw>()) return draw->columns.empty();
  const auto* join = node.as<Join>();
  return join != nullptr && join->kind == JoinKind::Mark && !needed.contains(join->mark);
}

class Pruner {
 public:
  explicit Pruner(Plan& plan) : plan_(plan), sharedUse_(plan.shared.size()) {}

  void run() {
    ColumnSet needed;
    for (const Plan::Output& output : plan_.outputs) needed.add(output.column);
    prune(plan_.root, needed);
    for (size_t i = plan_.shared.size(); i-- > 0;) {
      if (!sharedUse_[i].scans.empty()) prune(plan_.shared[i], sharedUse_[i].columns);
    }
    dropUnreadShared();
  }

 private:
  struct SharedUse {
    ColumnSet columns;
    std::vector<SharedScan*> scans;
  };

  /// `needed` may hold columns from other parts of the plan too.
  void prune(NodePtr& slot, const ColumnSet& needed) {
    pruneOperator(*slot, needed);
    while (isIdle(*slot, needed)) {
      slot = std::move(slot->inputs[0]);
      pruneOperator(*slot, needed);
    }
    Node& node = *slot;
    if (auto* scan = node.as<SharedScan>()) {
      SharedUse& use = sharedUse_[scan->index];
      use.scans.push_back(scan);
      for (const SharedScan::Binding& binding : scan->columns) use.columns.add(binding.source);
    }

    ColumnSet below = needed;
    forEachExpr(node, [&](ExprPtr& expr) { below.add(*expr); });
    if (const auto* all = node.as<UnionAll>()) {
      for (const auto& sources : all->sources) below.add(ColumnSet(sources));
    }
    for (NodePtr& input : node.inputs) prune(input, below);
    setOutput(node, needed);
  }

  static void setOutput(Node& node, const ColumnSet& needed) {
    node.output.clear();
    const auto offer = [&](ColumnId column) {
      if (needed.contains(column)) node.output.push_back(column);
    };
    for (const NodePtr& input : node.inputs) std::ranges::for_each(input->output, offer);
    forEachDefinition(node, offer);
    std::ranges::sort(node.output);
  }

  void dropUnreadShared() {
    std::vector<NodePtr> kept;
    for (size_t i = 0; i < sharedUse_.size(); ++i) {
      for (SharedScan* scan : sharedUse_[i].scans) scan->index = kept.size();
      if (!sharedUse_[i].scans.empty()) kept.push_back(std::move(plan_.shared[i]));
    }
    plan_.shared = std::move(kept);
  }

  Plan& plan_;
  std::vector<SharedUse> sharedUse_;
};

}  // namespace
}  // namespace kiln::optimizer

void kiln::pruneColumns(Plan& plan) { optimizer::Pruner(plan).run(); }
