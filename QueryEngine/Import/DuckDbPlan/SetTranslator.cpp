#include <algorithm>
#include <map>

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "QueryEngine/Plan/Functions.h"

// DISTINCT, UNION, INTERSECT and EXCEPT, as groupings, joins and windows.

namespace kiln {
namespace {

std::vector<ExprPtr> refsTo(const Columns& columns, const Plan& plan) {
  std::vector<ExprPtr> refs;
  for (const ColumnId column : columns) refs.push_back(plan.ref(realColumn(column)));
  return refs;
}

/// One row for each combination of `keys`: the first in `order`.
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

}  // namespace

Relation unionOf(std::vector<Relation> inputs, Plan& plan) {
  UnionAll all;
  for (const ColumnId column : inputs[0].columns) all.columns.push_back(copyColumn(plan, column));
  for (const Relation& input : inputs) all.sources.push_back(input.columns);
  Relation result{makeNode(all), all.columns};
  for (Relation& input : inputs) result.node->inputs.push_back(std::move(input.node));
  return result;
}

Relation translateDistinct(const Json& op, Relation input, Plan& plan) {
  allowOnly(op, "DISTINCT", kOperatorKeys, {"distinct_type", "distinct_targets", "order_by"});
  std::vector<ExprPtr> keys;
  for (const Json& key : listAt(op, "distinct_targets")) {
    keys.push_back(translateExpr(key, plan, input.columns));
  }
  if (keys.empty()) unsupported("DISTINCT without columns");
  std::vector<Sort::Key> order;
  if (const Json* orderBy = findMember(op, "order_by")) {
    allowOnly(*orderBy, "DISTINCT ON", {"orders"});
    order = translateOrder(listAt(*orderBy, "orders"), plan, input.columns);
  }
  return deduplicate(std::move(input), keys, std::move(order), plan);
}

Relation translateRecursion(const Json& op, Relation start, Relation round, Plan& plan) {
  allowOnly(op, "a recursive CTE", kOperatorKeys,
            {"union_all", "ctename", "table_index", "column_count", "key_targets",
             "payload_aggregates", "ref_recurring", "result_types", "internal_types"});
  if (!listAt(op, "key_targets").empty()) unsupported("USING KEY");
  Recursion recursion{.id = unsignedAt(op, "table_index")};
  const auto copies = [&] {
    Columns columns;
    for (const ColumnId column : start.columns) columns.push_back(copyColumn(plan, column));
    return columns;
  };
  recursion.columns = copies();
  if (!std::ranges::equal(typesOf(refsTo(start.columns, plan)),
                          typesOf(refsTo(round.columns, plan)))) {
    unsupported("a recursive CTE over columns of different types");
  }
  if (!flagAt(op, "union_all")) {
    const Columns seen = copies();
    start = deduplicate(std::move(start), plan);
    round = deduplicate(std::move(round), plan);
    round.node = joinEqualRows(JoinKind::Anti, {std::move(round.node), round.columns},
                               {makeNode(WorkingRows{recursion.id, seen, true}), seen}, plan);
  }
  recursion.values = {refsTo(start.columns, plan), refsTo(round.columns, plan)};
  return {makeNode(recursion, std::move(start.node), std::move(round.node)), recursion.columns};
}

Relation translateSetOperation(const Json& op, std::vector<Relation> inputs, Plan& plan) {
  allowOnly(op, "a set operation", kOperatorKeys,
            {"table_index", "column_count", "setop_all", "allow_out_of_order"});
  const auto sameType = [&](ColumnId a, ColumnId b) {
    return plan.columns[realColumn(a)].type == plan.columns[realColumn(b)].type;
  };
  for (const Relation& input : inputs) {
    if (!std::ranges::equal(inputs.front().columns, input.columns, sameType)) {
      unsupported("a set operation over columns of different types");
    }
  }
  const bool keepsCopies = flagAt(op, "setop_all");
  if (textAt(op, "type") == "LOGICAL_UNION") {
    Relation all = unionOf(std::move(inputs), plan);
    return keepsCopies ? std::move(all) : deduplicate(std::move(all), plan);
  }

  if (inputs.size() != 2) unsupported("INTERSECT or EXCEPT of more than two inputs at once");
  const bool intersects = textAt(op, "type") == "LOGICAL_INTERSECT";
  if (keepsCopies) return matchCopies(std::move(inputs[0]), std::move(inputs[1]), intersects, plan);
  const Columns columns = inputs[0].columns;
  return deduplicate({joinEqualRows(intersects ? JoinKind::Semi : JoinKind::Anti,
                                    std::move(inputs[0]), std::move(inputs[1]), plan),
                      columns},
                     plan);
}

}  // namespace kiln
