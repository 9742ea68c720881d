#include "QueryEngine/Engine/CpuTime.h"

#include <algorithm>
#include <map>

#include "QueryEngine/Plan/Functions.h"

// NOLINTBEGIN(misc-no-recursion): plans have a limited depth.

namespace kiln {
namespace {

// Nanoseconds for a row, from the hot times of TPC-H and of Benchmarks/Analytics.
constexpr double kJoinNs = 1.5;
constexpr double kFoldNs = 2.5;
constexpr double kOrderNs = 100;
constexpr double kRowsInGroup = 100;

/// Operators that stream cost nothing of their own: the one that takes their rows pays.
struct CpuWork {
  const QueryInput& query;
  std::map<size_t, double> sharedRows;
  double ns = 0;

  double rowsOf(const Node& node) {
    std::vector<double> inputs;
    double rows = 0;
    for (const NodePtr& input : node.inputs) rows += inputs.emplace_back(rowsOf(*input));

    if (const auto* scan = node.as<Scan>()) {
      rows = static_cast<double>(query.tables[scan->table]->knownRows().value_or(0));
    } else if (const auto* series = node.as<Series>()) {
      rows = static_cast<double>(series->count);
    } else if (const auto* shared = node.as<SharedScan>()) {
      if (!sharedRows.contains(shared->index)) {
        sharedRows[shared->index] = rowsOf(*query.plan.shared[shared->index]);
      }
      rows = sharedRows[shared->index];
    } else if (const auto* limit = node.as<Limit>(); limit != nullptr && limit->count) {
      rows = std::min(rows, static_cast<double>(*limit->count));
    } else if (node.as<Join>() != nullptr) {
      ns += kJoinNs * rows;
      rows = std::ranges::max(inputs);
    } else if (const auto* aggregate = node.as<Aggregate>()) {
      const bool orders = std::ranges::any_of(aggregate->functions, [](const auto& function) {
        return hasFact(function, Fact::WholeGroup);
      });
      ns += (orders ? kOrderNs : kFoldNs) * rows;
      rows = aggregate->keys.empty() ? 1 : rows / kRowsInGroup;
    } else if (const auto* sort = node.as<Sort>(); sort != nullptr && sort->limit) {
      ns += kFoldNs * rows;
      rows = std::min(rows, static_cast<double>(*sort->limit));
    } else if (sort != nullptr || node.as<Window>() != nullptr || node.as<AsofJoin>() != nullptr) {
      ns += kOrderNs * rows;
    }
    return rows;
  }
};

}  // namespace

double expectedCpuMs(const QueryInput& query) {
  CpuWork work{query};
  const double rows = work.rowsOf(*query.plan.root);
  return (work.ns + kFoldNs * rows) / 1e6;
}

double expectedLoadMs(const UsedFields& used) {
  double ms = 0;
  for (const auto& [table, fields] : used) {
    const ColumnSource* source = table->source();
    for (const size_t field : fields) {
      if (source != nullptr && !table->isLoaded(field)) ms += source->coreMsThatAGpuSaves(field);
    }
  }
  return ms;
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
