#include "QueryEngine/Import/DuckDbPlan/Relation.h"

#include <map>

#include "Shared/Text.h"

namespace kiln {

ColumnId realColumn(ColumnId column) {
  if (column == kPseudoColumn) unsupported("pseudo-columns");
  return column;
}

ColumnId copyColumn(Plan& plan, ColumnId column) {
  const Field field = plan.columns[realColumn(column)];
  return plan.addColumn(field.name, field.type);
}

ColumnId columnFor(Plan& plan, const Json& json, const Expr& expr) {
  if (expr.isColumn()) return copyColumn(plan, expr.column);
  constexpr size_t kLongestName = 40;
  const std::string_view alias = textAt(json, "alias");
  const bool isUseful = !alias.empty() && alias.size() <= kLongestName;
  return plan.addColumn(isUseful ? std::string(alias) : "expr", expr.type);
}

Columns selectColumns(const Columns& columns, const JsonArray& positions) {
  if (positions.empty()) return columns;
  Columns selected;
  for (const Json& position : positions) {
    if (unsignedOf(position) >= columns.size()) unsupported("a plan that keeps a column it lacks");
    selected.push_back(columns[unsignedOf(position)]);
  }
  return selected;
}

NodePtr filtered(NodePtr input, const std::vector<ExprPtr>& conditions) {
  if (conditions.empty()) return input;
  if (input->as<Filter>() == nullptr) input = makeNode(Filter{}, std::move(input));
  for (const ExprPtr& condition : conditions) {
    splitConjunction(condition, input->as<Filter>()->conditions);
  }
  return input;
}

SharedRows shareRows(Plan& plan, Relation relation) {
  plan.shared.push_back(std::move(relation.node));
  return {plan.shared.size() - 1, std::move(relation.columns)};
}

Relation readRows(Plan& plan, const SharedRows& rows) {
  SharedScan node{.index = rows.index};
  std::map<ColumnId, ColumnId> renamed{{kPseudoColumn, kPseudoColumn}};
  Columns columns;
  for (const ColumnId source : rows.columns) {
    if (!renamed.contains(source)) {
      renamed[source] = copyColumn(plan, source);
      node.columns.push_back({source, renamed[source]});
    }
    columns.push_back(renamed[source]);
  }
  return {makeNode(std::move(node)), columns};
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
