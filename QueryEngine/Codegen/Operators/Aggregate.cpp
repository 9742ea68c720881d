#include <algorithm>
#include <bit>

#include "QueryEngine/Codegen/Operators/AggregateFunctions.h"
#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Optimizer/Partial.h"
#include "QueryEngine/Plan/Functions.h"
#include "Shared/Forced.h"

namespace kiln {
namespace {

RowCost costOf(const Aggregate& aggregate) {
  std::vector<ExprPtr> expressions;
  for (const Aggregate::Key& key : aggregate.keys) expressions.push_back(key.value);
  for (const Aggregate::Function& function : aggregate.functions) {
    if (function.distinct || hasFact(function, Fact::WholeGroup)) return RowCost::Heavy;
    expressions.insert(expressions.end(), function.args.begin(), function.args.end());
    if (function.filter) expressions.push_back(function.filter);
  }
  return addCost(RowCost::Light, expressions);
}

/// Whether to list the rows that pass a test of text, and to group them in another pipeline. Where
/// workers move in step, the few that pass would hold up the others.
bool suitsSecondPass(Query& query, const Node& node) {
  constexpr double kManyRows = 1 << 22;
  const Node* filter = node.inputs[0].get();
  while (filter->as<Compute>() && !isRowSet(*filter)) filter = filter->inputs[0].get();
  if (!filter->as<Filter>() || !filter->inputs[0]->as<Scan>() || readsOrder(node) ||
      node.as<Aggregate>()->keys.empty() ||
      addCost(RowCost::Light, filter->as<Filter>()->conditions) == RowCost::Light) {
    return false;
  }
  const double rows = filter->inputs[0]->estimatedRows;
  return isForced(Forced::SecondPasses) ||
         (!query.builder().traits().branchesFreely && rows >= kManyRows &&
          8 * filter->estimatedRows <= rows && costOf(*node.as<Aggregate>()) == RowCost::Heavy);
}

/// Whether a value is the text of a table's row, which no other row has.
bool namesItsRow(const LazyValue& value) {
  const ColumnPtr column = value.origin();
  return column && value.facts().isPlainString() && !value.facts().nullable &&
         column->looksUnique() && column->isUnique();
}

/// Evaluates the keys into `row`, and sorts them into the compared and the merely carried.
/// @return  The column of each part of the key, unless that is carried too.
std::vector<std::optional<ColumnId>> splitKeys(PipelineBuilder& kernel, const Aggregate& aggregate,
                                               Row& row, GroupedRow& grouped) {
  std::vector<std::optional<ColumnId>> columns;
  const bool anyIndependent = std::any_of(aggregate.keys.begin(), aggregate.keys.end(),
                                          [](const Aggregate::Key& key) { return !key.dependent; });
  grouped.sortedKey = true;
  for (const Aggregate::Key& key : aggregate.keys) {
    const Lazy source = row.evaluateLazily(kernel, *key.value);
    row.bind(key.column, source);
    const bool compared = !key.dependent || !anyIndependent;
    const bool byRow = compared && namesItsRow(*source);
    // What is compared of a float or an interval does not say how it was written.
    const bool carried =
        !compared || byRow || key.value->type.isFloating() || key.value->type == TypeId::Interval;
    if (carried) {
      // Rows of one group may race to store these, so each must be whole in one store.
      const bool mayDefer = source->index() && !source->index()->facts().nullable;
      (mayDefer ? grouped.payload.deferred : grouped.payload.copied).push_back(key.column);
    }
    if (compared) {
      grouped.keySources.push_back(byRow ? source->index() : source);
      grouped.key.push_back(keyPart(grouped.keySources.back()->read(kernel)));
      grouped.sortedKey = grouped.sortedKey && source->isSorted();
      columns.push_back(carried ? std::nullopt : std::optional(key.column));
    }
  }
  return columns;
}

/// A bound on the rows of one group. It narrows sums, which may keep a large table in a cache.
uint64_t proveGroupRows(const GroupedRow& grouped) {
  constexpr double kManyGroups = 1 << 22;
  const bool pays = grouped.estimatedGroups >= kManyGroups &&
                    grouped.estimatedRows >= 4 * grouped.estimatedGroups;
  if (grouped.keySources.size() != 1 || grouped.row.flow.expands ||
      !(pays || isForced(Forced::HighEstimates))) {
    return UINT64_MAX;
  }
  const LazyValue& key = *grouped.keySources[0];
  if (!key.origin() || key.index()->cursor() == nullptr) return UINT64_MAX;
  // Rounded, so that like data gets the same kernel.
  return std::bit_ceil(key.origin()->mostRepeats() + 1) - 1;
}

}  // namespace

RowSet translate(Query& query, const Node& node, const Aggregate& aggregate) {
  if (aggregate.delegated) return delegateAggregate(query, node, aggregate);
  if (std::optional<RowSet> runs = tryAggregateRuns(query, node)) return std::move(*runs);
  const Node& input = *node.inputs[0];
  PendingGroups pending;
  std::vector<std::optional<ColumnId>> keyColumns;
  std::vector<Finalizer> finalizers;
  LaterSteps later;

  const auto consume = [&](PipelineBuilder& kernel, const Row& source) {
    Row row = source;
    GroupedRow grouped{.row = row,
                       .estimatedRows = input.estimatedRows,
                       .estimatedGroups = std::max(node.estimatedRows, 1.0)};
    keyColumns = splitKeys(kernel, aggregate, row, grouped);
    grouped.maxGroupRows = proveGroupRows(grouped);
    AggregateFunctions functions(kernel, grouped, &later);
    for (const Aggregate::Function& function : aggregate.functions) {
      finalizers.push_back(functions.add(function, query.plan().columns[function.column].type));
    }
    pending = aggregateRow(kernel, grouped);
  };
  if (suitsSecondPass(query, node)) {
    scanRowSet(query.builder(), materialize(query, input, {.deferred = input.output}, {}), consume);
  } else {
    produce(query, input, costOf(aggregate), consume);
  }
  const GroupTablePtr table = pending();
  for (const auto& step : later) step();

  RowSet groups = table->slots();
  groups.rowAt = [table, keyColumns, finalizers, &aggregate](PipelineBuilder& kernel,
                                                             const Lazy& slot) {
    GroupTable::Group group = table->groupAt(kernel, slot);
    Row row = std::move(group.payload);
    for (size_t i = 0; i < keyColumns.size(); ++i) {
      if (const auto& column = keyColumns[i]) row.bind(*column, LazyValue::of(group.key[i]));
    }
    const States states(group.states, group.key);
    for (size_t i = 0; i < finalizers.size(); ++i) {
      row.bind(aggregate.functions[i].column, LazyValue::of(finalizers[i](kernel, states)));
    }
    return row;
  };
  return groups;
}

}  // namespace kiln
