#include <algorithm>
#include <set>

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "QueryEngine/Optimizer/Partial.h"
#include "QueryEngine/Split/Copy.h"
#include "Shared/Limits.h"
#include "Shared/Text.h"

// Grouping sets become a union of ordinary groupings over shared rows.

namespace kiln {
namespace {

/// Positions among the keys.
using GroupingSet = std::set<size_t>;

std::vector<GroupingSet> translateSets(const JsonArray& list, size_t keys) {
  if (list.size() > kMaxGroupingSets) {
    unsupported(concat("more than ", kMaxGroupingSets, " grouping sets"));
  }
  std::vector<GroupingSet> sets;
  for (const Json& positions : list) {
    GroupingSet& set = sets.emplace_back();
    for (const Json& position : listOf(positions)) set.insert(unsignedOf(position));
    if (!set.empty() && *set.rbegin() >= keys) unsupported("a grouping set with a key it lacks");
  }
  if (sets.empty()) sets.emplace_back();
  return sets;
}

/// What `grouping(...)` gives: a bit for each of its keys that the set leaves out.
ExprPtr groupingBits(const Json& keys, const GroupingSet& set) {
  Int128 bits = 0;
  for (const Json& key : listOf(keys)) bits = bits * 2 + (set.contains(unsignedOf(key)) ? 0 : 1);
  return literal(bits, TypeId::Int64);
}

class GroupingSets {
 public:
  /// `whole` groups by all the keys.
  GroupingSets(Plan& plan, Relation whole, const std::vector<GroupingSet>& sets)
      : plan_(plan), whole_(std::move(whole)), keys_(whole_.node->as<Aggregate>()->keys.size()) {
    drawRandomBits(*whole_.node, plan);
    // Where the finest groups are needed anyway, every set merges those instead of the input.
    const auto sizeOf = [](const GroupingSet& set) { return set.size(); };
    NodePtr* source = nullptr;
    if (sets.size() > 1 && std::ranges::count(sets, keys_, sizeOf) != 0) {
      source = splitAggregate(plan, whole_.node);
    }
    if (source == nullptr) source = &whole_.node->inputs.front();
    // `whole_` is only ever copied, so its scan may define the shared node's own columns.
    SharedScan scan{.index = plan.shared.size()};
    for (const ColumnId column : availableColumns(**source))
      scan.columns.push_back({column, column});
    plan.shared.push_back(std::exchange(*source, makeNode(std::move(scan))));
  }

  /// The rows of one set: the keys, the aggregates, and each `grouping(...)` of `functions`.
  Relation rowsOf(const GroupingSet& set, const JsonArray& functions) {
    RenamedCopy copy(plan_, *whole_.node);
    NodePtr* lowest = &copy.node;
    while (!(*lowest)->inputs[0]->as<SharedScan>()) lowest = &(*lowest)->inputs.front();
    *lowest = keepKeys(std::move(*lowest), set);

    Relation result{std::move(copy.node)};
    for (const ColumnId column : whole_.columns)
      result.columns.push_back(copy.columns.at(column)->column);
    Compute bits;
    for (const Json& keys : functions) {
      result.columns.push_back(plan_.addColumn("grouping", TypeId::Int64));
      bits.definitions.push_back({result.columns.back(), groupingBits(keys, set)});
    }
    result.node = makeNode(std::move(bits), std::move(result.node));
    return result;
  }

 private:
  /// Turns the other keys into NULLs.
  NodePtr keepKeys(NodePtr grouping, const GroupingSet& set) const {
    std::vector<Aggregate::Key>& keys = grouping->as<Aggregate>()->keys;
    Compute nulls;
    for (size_t i = keys_; i-- > 0;) {
      if (set.contains(i)) continue;
      nulls.definitions.push_back({keys[i].column, literal({}, keys[i].value->type)});
      keys.erase(keys.begin() + static_cast<ptrdiff_t>(i));
    }
    return makeNode(std::move(nulls), std::move(grouping));
  }

  Plan& plan_;
  Relation whole_;
  size_t keys_;
};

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

  GroupingSets grouping(plan, std::move(whole), sets);
  std::vector<Relation> parts;
  for (const GroupingSet& set : sets) parts.push_back(grouping.rowsOf(set, functions));
  return unionOf(std::move(parts), plan);
}

}  // namespace kiln
