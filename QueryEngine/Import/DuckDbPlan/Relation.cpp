#include "QueryEngine/Import/DuckDbPlan/Relation.h"

#include "Shared/Text.h"

namespace kiln {

ColumnId columnFor(Plan& plan, const Json& json, const Expr& expr) {
  if (expr.isColumn()) return copyColumn(plan, expr.column);
  constexpr size_t kLongestName = 40;
  const std::string_view alias = textAt(json, "alias");
  const bool isUseful = !alias.empty() && alias.size() <= kLongestName;
  return plan.addColumn(isUseful ? std::string(alias) : "expr", expr.type);
}

Columns selectColumns(const Columns& columns, const JsonArray& positions) {
  if (positions.empty() || columns.empty()) return columns;
  Columns selected;
  for (const Json& position : positions) {
    if (unsignedOf(position) >= columns.size()) unsupported("a plan that keeps a column it lacks");
    selected.push_back(columns[unsignedOf(position)]);
  }
  return selected;
}

std::vector<Sort::Key> translateOrder(const JsonArray& keys, const Plan& plan,
                                      const Columns& input) {
  std::vector<Sort::Key> order;
  for (const Json& key : keys) {
    allowOnly(key, "ORDER BY", {"type", "null_order", "expression"});
    const std::string_view direction = textAt(key, "type");
    const std::string_view nulls = textAt(key, "null_order");
    if ((direction != "ASCENDING" && direction != "DESCENDING") ||
        (nulls != "NULLS FIRST" && nulls != "NULLS LAST")) {
      unsupported(concat("the order ", direction, ' ', nulls));
    }
    order.push_back({translateExpr(member(key, "expression"), plan, input),
                     direction == "DESCENDING", nulls == "NULLS FIRST"});
  }
  return order;
}

}  // namespace kiln
