#include <algorithm>
#include <numeric>

#include "QueryEngine/Import/Substrait/Translator.h"
#include "Shared/Limits.h"

namespace kiln::substrait {
namespace {

struct Groupings {
  std::vector<const Message*> keys;
  std::vector<GroupingSet> sets;
};

/// Older plans, and DataFusion's, list the expressions in each set, and mean equal ones as one key.
Groupings groupingsOf(const Message& rel) {
  Groupings result;
  const std::span<const Message> listed = rel.all("grouping_expressions");
  const std::span<const Message> groupings = rel.all("groupings");
  const bool areInSets = std::ranges::any_of(
      groupings, [](const Message& each) { return !!each["grouping_expressions"]; });
  if (!areInSets) {
    for (const Message& key : listed) result.keys.push_back(&key);
  }
  if (groupings.size() > kMaxGroupingSets)
    refuse("aggregates of more than ", kMaxGroupingSets, " groupings");
  std::map<const Message*, size_t, ByContent> positions;
  for (const Message& grouping : groupings) {
    GroupingSet& set = result.sets.emplace_back();
    for (const Message& key :
         grouping.all(areInSets ? "grouping_expressions" : "expression_references")) {
      if (!areInSets) {
        set.insert(key.position(listed.size(), "grouping expressions"));
        continue;
      }
      const auto [entry, isNew] = positions.emplace(&key, result.keys.size());
      set.insert(entry->second);
      if (isNew) result.keys.push_back(&key);
    }
  }
  if (result.sets.size() <= 1 &&
      (result.sets.empty() ? 0 : result.sets[0].size()) != result.keys.size()) {
    malformed("a grouping expression is in no grouping");
  }
  return result;
}

/// DataFusion's `__grouping_id`: the bits of `grouping` of all keys, beneath a count of the equal
/// sets that come before.
ExprPtr groupingId(const Groupings& groupings, size_t position) {
  const auto& [keys, sets] = groupings;
  const auto repeatsBefore = [&](size_t end) {
    return std::count(sets.begin(), sets.begin() + static_cast<ptrdiff_t>(end), sets[end]);
  };
  ptrdiff_t most = 0;
  for (size_t i = 0; i < sets.size(); ++i) most = std::max(most, repeatsBefore(i));
  const size_t bits = keys.size() + bitWidth(most);
  if (bits > 63) refuse("grouping sets over so many keys");
  std::vector<size_t> all(keys.size());
  std::iota(all.begin(), all.end(), 0);
  const Int128 id = Int128{repeatsBefore(position)} << keys.size() |
                    std::get<Int128>(groupingBits(all, sets[position])->value);
  using enum TypeId;
  return literal(id, bits <= 8 ? UInt8 : bits <= 16 ? UInt16 : bits <= 32 ? UInt32 : UInt64);
}

}  // namespace

/// Producers spell out a common table expression at each use. Equal groupings are worked out once;
/// the optimizer puts back in its place one that is read once.
Rows Translator::aggregate(const Message& rel) {
  auto found = groupings_.find(&rel);
  if (found == groupings_.end()) {
    Rows rows = grouped(rel);
    if (!rows.outer.empty()) return rows;
    found = groupings_.emplace(&rel, shareRows(plan_, std::move(rows))).first;
  }
  return {readRows(plan_, found->second)};
}

Rows Translator::grouped(const Message& rel) {
  Rows input = relation(rel.require("input"));
  Scope scope = scopeOf(input);
  const Groupings groupings = groupingsOf(rel);
  Aggregate node;
  Columns keys;
  for (const Message* key : groupings.keys) {
    const ExprPtr value = expression(*key, scope);
    keys.push_back(value->isColumn() ? copyColumn(plan_, value->column)
                                     : plan_.addColumn("key", value->type));
    node.keys.push_back({keys.back(), value});
  }
  Exprs measures;
  for (const Message& measure : rel.all("measures")) {
    const Message& function = measure.require("measure");
    const ExprPtr filter = measure["filter"] ? condition(measure["filter"], scope) : nullptr;
    const std::vector<Sort::Key> order = sortKeys(function, scope);
    Call call = callOf(function, scope);
    measures.push_back(aggregateCall(call, [&](const ExprPtr& shape) {
      Aggregate::Function& added = node.functions.emplace_back(functionOf(shape, function, order));
      added.filter = filter;
      return plan_.ref(added.column);
    }));
  }
  if (keys.empty() && measures.empty()) malformed("an aggregate has neither keys nor measures");

  Rows rows;
  for (const ColumnId column : input.outer) {
    node.keys.push_back({rows.outer.emplace_back(copyColumn(plan_, column)), plan_.ref(column)});
  }
  rows.node = makeNode(std::move(node), std::move(input.node));
  if (groupings.sets.size() > 1) {
    if (!rows.outer.empty()) refuse("grouping sets that depend on an outer row");
    const auto labelOf = [&](size_t set) -> Exprs {
      return {declarations_.isDataFusion() ? groupingId(groupings, set)
                                           : number(set, TypeId::Int32)};
    };
    const ColumnId label = plan_.addColumn("grouping_set", labelOf(0)[0]->type);
    rows.node = groupBySets(std::move(rows.node), groupings.sets, {label}, labelOf, plan_);
    measures.insert(declarations_.isDataFusion() ? measures.begin() : measures.end(),
                    plan_.ref(label));
  } else if (keys.empty() && !rows.outer.empty()) {
    // It has a row even for an outer row that gives it no input.
    for (const Aggregate::Function& function : rows.node->as<Aggregate>()->functions) {
      if (!hasFact(function, Fact::Counts)) continue;
      const ExprPtr count = op("coalesce", {plan_.ref(function.column), number(0, TypeId::Int64)});
      for (ExprPtr& measure : measures) {
        measure = substitute(
            measure, [&](ColumnId column) { return column == function.column ? count : nullptr; });
      }
    }
    rows = joined({.kind = JoinKind::Left}, domainRows(), std::move(rows));
  }
  rows.columns = keys;
  for (const ExprPtr& measure : measures) rows.columns.push_back(columnWith(rows, measure));
  return rows;
}

}  // namespace kiln::substrait
