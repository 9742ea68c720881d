#include "QueryEngine/Import/DuckDbPlan/Relation.h"

namespace kiln {
namespace {

std::vector<GroupingSet> translateSets(const JsonArray& list, size_t keys) {
  std::vector<GroupingSet> sets;
  for (const Json& positions : list) {
    GroupingSet& set = sets.emplace_back();
    for (const Json& position : listOf(positions)) set.insert(unsignedOf(position));
    if (!set.empty() && *set.rbegin() >= keys) unsupported("a grouping set with a key it lacks");
  }
  if (sets.empty()) sets.emplace_back();
  return sets;
}

Relation groupByAllKeys(const Json& op, Relation input, Plan& plan) {
  Aggregate node;
  Columns columns;
  for (const Json& json : listAt(op, "groups")) {
    const ExprPtr value = translateExpr(json, plan, input.columns);
    columns.push_back(columnFor(plan, json, *value));
    node.keys.push_back({columns.back(), value});
  }
  for (const Json& json : listAt(op, "expressions")) {
    auto [function, type] = translateAggregate(json, plan, input.columns);
    inlineSortKeys(function, *input.node);
    function.column = plan.addColumn(function.name, type);
    columns.push_back(function.column);
    node.functions.push_back(std::move(function));
  }
  return {makeNode(std::move(node), std::move(input.node)), columns};
}

}  // namespace

Relation translateGrouping(const Json& op, Relation input, Plan& plan) {
  allowOnly(op, "an aggregation", kOperatorKeys,
            {"expressions", "group_index", "aggregate_index", "groupings_index", "groups",
             "grouping_sets", "grouping_functions", "distinct_validity"});
  Relation whole = groupByAllKeys(op, std::move(input), plan);
  const size_t keys = listAt(op, "groups").size();
  const JsonArray& functions = listAt(op, "grouping_functions");
  std::vector<GroupingSet> sets = translateSets(listAt(op, "grouping_sets"), keys);
  if (listAt(op, "grouping_sets").empty()) {
    for (size_t key = 0; key < keys; ++key) sets[0].insert(key);
  }
  if (sets.size() == 1 && sets[0].size() == keys && functions.empty()) return whole;

  Columns labels(functions.size());
  for (ColumnId& label : labels) label = plan.addColumn("grouping", TypeId::Int64);
  const auto labelsOf = [&](size_t set) {
    std::vector<ExprPtr> values;
    for (const Json& function : functions) {
      std::vector<size_t> positions;
      for (const Json& key : listOf(function)) positions.push_back(unsignedOf(key));
      values.push_back(groupingBits(positions, sets[set]));
    }
    return values;
  };
  return {groupBySets(std::move(whole.node), sets, labels, labelsOf, plan),
          concatenated(whole.columns, labels)};
}

}  // namespace kiln
