// DISTINCT, UNION, INTERSECT and EXCEPT, as groupings, joins and windows.

#include <algorithm>
#include <map>

#include "QueryEngine/Import/Relational/Relation.h"

namespace kiln {
namespace {

NodePtr joinEqualRows(JoinKind kind, Relation left, Relation right, const Plan& plan) {
  Join join{.kind = kind};
  for (size_t i = 0; i < left.columns.size(); ++i) {
    join.keys.push_back({plan.ref(left.columns[i]), plan.ref(right.columns[i]), true});
  }
  return makeNode(std::move(join), std::move(left.node), std::move(right.node));
}

/// Numbers the copies of each row of `left`. Those up to its count in `right` are common to both.
Relation matchCopies(Relation left, Relation right, bool keepsCommon, Plan& plan) {
  const Columns columns = left.columns;
  const ExprPtr number = addRowNumbers(left.node, refsTo(columns, plan), {}, plan);

  const ColumnId count = plan.addColumn("copies", TypeId::Int64);
  Aggregate counts{.functions = {{count, kCountRows}}};
  for (ColumnId& column : right.columns) {
    counts.keys.push_back({copyColumn(plan, column), plan.ref(column)});
    column = counts.keys.back().column;
  }
  right.node = makeNode(std::move(counts), std::move(right.node));

  const ExprPtr copies =
      call("coalesce", TypeId::Int64, {plan.ref(count), literal(Int128{0}, TypeId::Int64)});
  return {filtered(joinEqualRows(JoinKind::Left, std::move(left), std::move(right), plan),
                   {call(keepsCommon ? "<=" : ">", TypeId::Boolean, {number, copies})}),
          columns};
}

Relation matchRows(JoinKind kind, Relation left, Relation right, bool keepsCopies, Plan& plan) {
  if (keepsCopies)
    return matchCopies(std::move(left), std::move(right), kind == JoinKind::Semi, plan);
  const Columns columns = left.columns;
  return deduplicate({joinEqualRows(kind, std::move(left), std::move(right), plan), columns}, plan);
}

}  // namespace

Relation deduplicate(Relation input, const std::vector<ExprPtr>& keys, std::vector<Sort::Key> order,
                     Plan& plan) {
  Aggregate node;
  std::map<ColumnId, ColumnId> renamed;
  for (const ExprPtr& key : keys) {
    if (key->isColumn() && renamed.contains(key->column)) continue;
    node.keys.push_back(
        {key->isColumn() ? copyColumn(plan, key->column) : plan.addColumn("key", key->type), key});
    if (key->isColumn()) renamed[key->column] = node.keys.back().column;
  }
  const auto isKey = [&](ColumnId column) { return renamed.contains(column); };
  const Aggregate* below = input.node->as<Aggregate>();
  if (below != nullptr && std::ranges::all_of(below->keys, isKey, &Aggregate::Key::column)) {
    return input;
  }
  if (std::ranges::all_of(input.columns, isKey)) {
    for (ColumnId& column : input.columns) column = renamed[column];
    return {makeNode(std::move(node), std::move(input.node)), input.columns};
  }

  std::erase_if(order, [&](const Sort::Key& key) {
    return key.value->isColumn() && isKey(key.value->column);
  });
  const ExprPtr number = addRowNumbers(input.node, keys, std::move(order), plan);
  const ExprPtr isFirst = call("=", TypeId::Boolean, {number, literal(Int128{1}, TypeId::Int64)});
  return {filtered(std::move(input.node), {isFirst}), input.columns};
}

Relation deduplicate(Relation input, Plan& plan) {
  const std::vector<ExprPtr> keys = refsTo(input.columns, plan);
  return deduplicate(std::move(input), keys, {}, plan);
}

Relation unionOf(std::vector<Relation> inputs, Plan& plan) {
  UnionAll all;
  for (const ColumnId column : inputs[0].columns) all.columns.push_back(copyColumn(plan, column));
  for (const Relation& input : inputs) all.sources.push_back(input.columns);
  Relation result{makeNode(all), all.columns};
  for (Relation& input : inputs) result.node->inputs.push_back(std::move(input.node));
  return result;
}

Relation intersectionOf(Relation left, Relation right, bool keepsCopies, Plan& plan) {
  return matchRows(JoinKind::Semi, std::move(left), std::move(right), keepsCopies, plan);
}

Relation differenceOf(Relation left, Relation right, bool keepsCopies, Plan& plan) {
  return matchRows(JoinKind::Anti, std::move(left), std::move(right), keepsCopies, plan);
}

Relation recursionOf(size_t id, Relation start, Relation round, bool keepsCopies, Plan& plan) {
  Recursion recursion{.id = id};
  const auto copies = [&] {
    Columns columns;
    for (const ColumnId column : start.columns) columns.push_back(copyColumn(plan, column));
    return columns;
  };
  recursion.columns = copies();
  if (!keepsCopies) {
    const Columns seen = copies();
    start = deduplicate(std::move(start), plan);
    round = deduplicate(std::move(round), plan);
    round.node = joinEqualRows(JoinKind::Anti, {std::move(round.node), round.columns},
                               {makeNode(WorkingRows{recursion.id, seen, true}), seen}, plan);
  }
  recursion.values = {refsTo(start.columns, plan), refsTo(round.columns, plan)};
  return {makeNode(recursion, std::move(start.node), std::move(round.node)), recursion.columns};
}

}  // namespace kiln
