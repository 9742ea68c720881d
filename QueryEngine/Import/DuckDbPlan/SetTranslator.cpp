#include <algorithm>

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "QueryEngine/Plan/Functions.h"

namespace kiln {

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
  if (!std::ranges::equal(typesOf(refsTo(start.columns, plan)),
                          typesOf(refsTo(round.columns, plan)))) {
    unsupported("a recursive CTE over columns of different types");
  }
  return recursionOf(unsignedAt(op, "table_index"), std::move(start), std::move(round),
                     flagAt(op, "union_all"), plan);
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
  const auto combine = textAt(op, "type") == "LOGICAL_INTERSECT" ? intersectionOf : differenceOf;
  return combine(std::move(inputs[0]), std::move(inputs[1]), keepsCopies, plan);
}

}  // namespace kiln
