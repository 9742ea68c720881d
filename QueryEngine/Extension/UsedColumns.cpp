#include "QueryEngine/Extension/UsedColumns.h"

#include <ranges>

#include "duckdb/planner/expression/list.hpp"
#include "duckdb/planner/expression_iterator.hpp"
#include "duckdb/planner/logical_operator_visitor.hpp"
#include "duckdb/planner/operator/list.hpp"

namespace kiln::extension {

UsedColumns::UsedColumns(LogicalOperator& root, CteDefinitions outerCtes)
    : ctes_(std::move(outerCtes)) {
  useAll(root);
  visit(root);
}

void UsedColumns::useAll(LogicalOperator& op) {
  for (const ColumnBinding& column : op.GetColumnBindings()) columns_.insert(column);
}

bool UsedColumns::useByPosition(LogicalOperator& op, LogicalOperator& input) {
  const vector<ColumnBinding> outer = op.GetColumnBindings();
  const vector<ColumnBinding> inner = input.GetColumnBindings();
  bool usesMore = false;
  for (size_t i = 0; i < std::min(outer.size(), inner.size()); ++i)
    usesMore |= has(outer[i]) && columns_.insert(inner[i]).second;
  return usesMore;
}

void UsedColumns::use(const duckdb::Expression& expression) {
  if (expression.GetExpressionClass() == ExpressionClass::BOUND_COLUMN_REF) {
    columns_.insert(expression.Cast<BoundColumnRefExpression>().Binding());
  } else if (expression.GetExpressionClass() == ExpressionClass::BOUND_SUBQUERY) {
    const auto& subquery = expression.Cast<BoundSubqueryExpression>();
    if (subquery.GetSubqueryType() != SubqueryType::EXISTS) useAll(*subquery.Subquery().plan);
    visit(*subquery.Subquery().plan);
  }
  ExpressionIterator::EnumerateChildren(expression,
                                        [&](const duckdb::Expression& child) { use(child); });
}

void UsedColumns::visit(LogicalOperator& op) {
  using enum LogicalOperatorType;
  switch (op.type) {
    case LOGICAL_PROJECTION:
      for (size_t i = 0; i < op.expressions.size(); ++i) {
        const ColumnBinding column(op.Cast<LogicalProjection>().table_index, ProjectionIndex(i));
        if (op.expressions[i]->IsVolatile()) columns_.insert(column);  // It may have an effect.
        if (has(column)) use(*op.expressions[i]);
      }
      return visit(*op.children[0]);
    case LOGICAL_MATERIALIZED_CTE:
      ctes_[op.Cast<LogicalCTE>().table_index.index] = &op.Cast<LogicalMaterializedCTE>();
      return visit(*op.children[1]);
    case LOGICAL_CTE_REF: {
      const auto found = ctes_.find(op.Cast<LogicalCTERef>().cte_index.index);
      if (found == ctes_.end()) return;
      LogicalOperator& definition = *found->second->children[0];
      const bool isFirst = readCtes_.insert(found->first).second;
      if (useByPosition(op, definition) || isFirst) visit(definition);
      return;
    }
    case LOGICAL_UNION:
      if (op.Cast<LogicalSetOperation>().setop_all) {
        for (const auto& input : op.children) useByPosition(op, *input);
        break;
      }
      [[fallthrough]];
    case LOGICAL_EXCEPT:
    case LOGICAL_INTERSECT:
    case LOGICAL_RECURSIVE_CTE:
    case LOGICAL_GET:
      for (const auto& input : op.children) useAll(*input);
      break;
    default:
      break;
  }
  LogicalOperatorVisitor::EnumerateExpressions(
      op, [&](unique_ptr<duckdb::Expression>* expression) { use(**expression); });
  // The right side of a join may read the left one's columns.
  for (const auto& input : std::views::reverse(op.children)) visit(*input);
}

}  // namespace kiln::extension
