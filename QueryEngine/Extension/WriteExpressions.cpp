#include "QueryEngine/Extension/Dialect.h"
#include "QueryEngine/Extension/SqlWriter.h"
#include "duckdb/execution/expression_executor.hpp"
#include "duckdb/planner/expression/bound_between_expression.hpp"
#include "duckdb/planner/expression/window_range_info.hpp"

namespace kiln::extension {
namespace {

/// A subquery is written at each use, and some arguments more than once, so nesting them can double
/// the text.
constexpr size_t kLongestExpression = 1 << 20;

using Expressions = vector<unique_ptr<duckdb::Expression>>;

vector<LogicalType> typesOf(const Expressions& arguments) {
  vector<LogicalType> types;
  for (const auto& argument : arguments) types.push_back(argument->GetReturnType());
  return types;
}

Declined declinedCall(const std::string& name, const Expressions& arguments) {
  std::string types;
  for (const auto& argument : arguments) addTo(types, argument->GetReturnType().ToString());
  return {name + '(' + types + ") is left to DuckDB"};
}

/// The name that a call was written with. Empty if it is a user's function, or if binding has taken
/// arguments away or added some.
template <typename Function>
std::string builtInName(const Function& function, const Expressions& arguments) {
  const auto& definition = function.GetDefinition();
  if (!definition || definition->HasExtraFunctionInfo()) return "";
  // A constant part has turned `date_part` into the function for that part.
  const Identifier& name = definition->GetName();
  if ((name == "date_part" || name == "datepart") && arguments.size() == 1)
    return function.GetName().GetIdentifierName();
  const bool takesAny = static_cast<bool>(definition->GetSignature().GetArgs());
  if (!takesAny && arguments.size() != function.GetLogicalArguments().size()) return "";
  return name.GetIdentifierName();
}

std::string comparisonSign(ExpressionType type) {
  return ' ' + ExpressionTypeToOperator(type) + ' ';
}

}  // namespace

std::string SqlWriter::spellColumn(const ColumnBinding& column) {
  const auto found = columns_.find(column);
  if (found == columns_.end()) throw Declined{"it reads a column of an outer query"};
  return found->second;
}

std::string SqlWriter::spell(const Expressions& list, std::string_view separator) {
  std::string text;
  for (const auto& expression : list) addTo(text, spell(*expression), separator);
  if (text.size() > kLongestExpression) throw Declined{"an expression is too long"};
  return text;
}

std::string SqlWriter::spell(const vector<BoundOrderByNode>& orders) {
  std::string text;
  for (const BoundOrderByNode& order : orders) {
    requireComparable(*order.expression);
    addTo(text,
          spell(*order.expression) + (order.type == OrderType::DESCENDING ? " DESC" : " ASC") +
              (order.null_order == OrderByNullType::NULLS_FIRST ? " NULLS FIRST" : " NULLS LAST"));
  }
  return text;
}

std::optional<Value> SqlWriter::fold(const duckdb::Expression& expression) {
  if (expression.GetExpressionClass() == ExpressionClass::BOUND_CONSTANT)
    return expression.Cast<BoundConstantExpression>().GetValue();
  if (!expression.IsFoldable()) return std::nullopt;
  Value value;
  if (!ExpressionExecutor::TryEvaluateScalar(context_, expression, value))
    throw Declined{"a constant expression fails"};
  return value;
}

std::string SqlWriter::spell(const duckdb::Expression& expression) {
  using enum ExpressionClass;
  if (const std::optional<Value> value = fold(expression)) return spellValue(*value);
  switch (expression.GetExpressionClass()) {
    case BOUND_COLUMN_REF:
      return spellColumn(expression.Cast<BoundColumnRefExpression>().Binding());
    case BOUND_FUNCTION:
      return spellFunction(expression.Cast<BoundFunctionExpression>());
    case BOUND_OPERATOR:
      return spellOperator(expression.Cast<BoundOperatorExpression>());
    case BOUND_CONJUNCTION: {
      const bool isAnd = expression.GetExpressionType() == ExpressionType::CONJUNCTION_AND;
      const auto& terms = expression.Cast<BoundConjunctionExpression>().GetChildren();
      return '(' + spell(terms, isAnd ? " AND " : " OR ") + ')';
    }
    case BOUND_CASE: {
      const auto& choice = expression.Cast<BoundCaseExpression>();
      std::string text = "CASE";
      for (const BoundCaseCheck& check : choice.CaseChecks())
        text += " WHEN " + spell(*check.when_expr) + " THEN " + spell(*check.then_expr);
      return text + " ELSE " + spell(choice.Else()) + " END";
    }
    case BOUND_AGGREGATE:
      return spellAggregate(expression.Cast<BoundAggregateExpression>());
    case BOUND_WINDOW:
      return spellWindow(expression.Cast<BoundWindowExpression>());
    case BOUND_UNNEST: {
      const duckdb::Expression& list = *expression.Cast<BoundUnnestExpression>().Child();
      if (list.GetReturnType().id() != LogicalTypeId::LIST) break;
      return "unnest(" + spell(list) + ')';
    }
    case BOUND_SUBQUERY:
      return spellSubquery(expression.Cast<BoundSubqueryExpression>());
    default:
      break;
  }
  throw Declined{"the expression " + expression.ToString() + " is left to DuckDB"};
}

void SqlWriter::requireComparable(const duckdb::Expression& operand) {
  spellType(operand.GetReturnType());
  if (operand.GetReturnType().IsNested())
    throw Declined{"comparing lists and structs is left to DuckDB"};
}

std::string SqlWriter::spellComparison(ExpressionType type, const duckdb::Expression& left,
                                       const duckdb::Expression& right) {
  requireComparable(left);
  return '(' + spell(left) + comparisonSign(type) + spell(right) + ')';
}

std::string SqlWriter::spellAny(const std::string& left, ExpressionType comparison,
                                const std::string& right, const Relation& rows) {
  return '(' + left + comparisonSign(comparison) + "ANY (" + rows.select(right) + "))";
}

std::string SqlWriter::spellFunction(const BoundFunctionExpression& call) {
  const Expressions& arguments = call.GetChildren();
  const ExpressionType type = call.GetExpressionType();
  const LogicalType& result = call.GetReturnType();
  if (BoundComparisonExpression::IsComparison(type))
    return spellComparison(type, *arguments[0], *arguments[1]);
  if (type == ExpressionType::COMPARE_BETWEEN) {
    using Between = BoundBetweenExpression;
    return '(' + spellComparison(Between::LowerComparisonType(call), *arguments[0], *arguments[1]) +
           " AND " +
           spellComparison(Between::UpperComparisonType(call), *arguments[0], *arguments[2]) + ')';
  }

  const vector<LogicalType> types = typesOf(arguments);
  if (result == LogicalType::TIMESTAMP_TZ ||
      std::ranges::count(types, LogicalType(LogicalType::TIMESTAMP_TZ)) > 0)
    translation_.timeZones.insert(context_.GetClientProperties().time_zone);
  std::optional<std::string> text;
  if (type == ExpressionType::OPERATOR_CAST) {
    text = spellCast(spell(*arguments[0]), types[0], result, BoundCastExpression::IsTryCast(call));
    if (!text) {
      throw Declined{"the cast from " + types[0].ToString() + " to " + result.ToString() +
                     " is left to DuckDB"};
    }
  } else if (const std::string name = builtInName(call.Function(), arguments);
             isSameScalar(name, types)) {
    std::vector<Argument> spelled;
    for (const auto& argument : arguments) {
      std::optional<Value> value = fold(*argument);
      spelled.push_back({value ? spellValue(*value) : spell(*argument), std::move(value)});
    }
    text = spellCall(name, spelled, result);
    if (text && name == "timezone") translation_.timeZones.insert(spelled[0].value->ToString());
  }
  if (!text) throw declinedCall(call.Function().GetName().GetIdentifierName(), arguments);
  if (text->size() > kLongestExpression) throw Declined{"an expression is too long"};
  return *text;
}

std::string SqlWriter::spellOperator(const BoundOperatorExpression& call) {
  using enum ExpressionType;
  const Expressions& operands = call.GetChildren();
  switch (call.GetExpressionType()) {
    case OPERATOR_NOT:
      return "(NOT " + spell(operands) + ')';
    case OPERATOR_IS_NULL:
      return '(' + spell(operands) + " IS NULL)";
    case OPERATOR_IS_NOT_NULL:
      return '(' + spell(operands) + " IS NOT NULL)";
    case OPERATOR_COALESCE:
      return "COALESCE(" + spell(operands) + ')';
    case COMPARE_IN:
    case COMPARE_NOT_IN: {
      requireComparable(*operands[0]);
      std::string values;
      for (size_t i = 1; i < operands.size(); ++i) addTo(values, spell(*operands[i]));
      return '(' + spell(*operands[0]) +
             (call.GetExpressionType() == COMPARE_IN ? " IN (" : " NOT IN (") + values + "))";
    }
    default:  // TRY above all: what fails in Kiln may have a value in the host.
      throw Declined{ExpressionTypeToString(call.GetExpressionType()) + " is left to DuckDB"};
  }
}

std::string SqlWriter::spellAggregate(const BoundAggregateExpression& call) {
  const Expressions& arguments = call.GetChildren();
  const std::string name = builtInName(call.Function(), arguments);
  if (!isSameAggregate(name, typesOf(arguments)) ||
      call.StateExportMode() != AggregateStateExportMode::NONE) {
    throw declinedCall(call.Function().GetName().GetIdentifierName(), arguments);
  }
  std::string text = (call.IsDistinct() ? "(DISTINCT " : "(") + spell(arguments);
  if (call.GetOrderBys() && !call.GetOrderBys()->orders.empty())
    text += " ORDER BY " + spell(call.GetOrderBys()->orders);
  text += ')';
  if (call.GetFilter()) text += " FILTER (WHERE " + spell(*call.GetFilter()) + ')';
  return spellAggregateCall(name, text, typesOf(arguments), call.GetReturnType());
}

std::string SqlWriter::spellWindow(const BoundWindowExpression& call) {
  using enum WindowBoundary;
  const Expressions& arguments = call.GetChildren();
  const auto& aggregate = call.AggregateFunction();
  const std::string name = aggregate ? builtInName(*aggregate, arguments)
                                     : call.WindowFunction()->GetName().GetIdentifierName();
  if (aggregate ? !isSameAggregate(name, typesOf(arguments)) : !isSameWindow(name))
    throw declinedCall(aggregate ? aggregate->GetName().GetIdentifierName() : name, arguments);
  if (!call.ArgOrders().empty()) throw Declined{"ORDER BY in a window's call is left to DuckDB"};

  std::string text = (call.Distinct() ? "(DISTINCT " : "(") + spell(arguments) +
                     (call.IgnoreNulls() ? " IGNORE NULLS)" : ")");
  if (call.Filter()) text += " FILTER (WHERE " + spell(*call.Filter()) + ')';
  text += " OVER (";
  if (!call.Partitions().empty()) text += "PARTITION BY " + spell(call.Partitions());
  if (!call.OrderBy().empty()) text += " ORDER BY " + spell(call.OrderBy());

  std::string unit = "ROWS";
  const auto bound = [&](WindowBoundary kind, const unique_ptr<duckdb::Expression>& offset,
                         const unique_ptr<WindowRangeBoundary>& origin) -> std::string {
    const bool precedes = kind == UNBOUNDED_PRECEDING || kind == EXPR_PRECEDING_ROWS ||
                          kind == EXPR_PRECEDING_RANGE || kind == EXPR_PRECEDING_GROUPS;
    const std::string side = precedes ? " PRECEDING" : " FOLLOWING";
    const bool isRange = kind == EXPR_PRECEDING_RANGE || kind == EXPR_FOLLOWING_RANGE;
    if (isRange || kind == CURRENT_ROW_RANGE) unit = "RANGE";
    if (kind == CURRENT_ROW_GROUPS || kind == EXPR_PRECEDING_GROUPS ||
        kind == EXPR_FOLLOWING_GROUPS)
      unit = "GROUPS";
    if (kind == UNBOUNDED_PRECEDING || kind == UNBOUNDED_FOLLOWING) return "UNBOUNDED" + side;
    if (!offset) return "CURRENT ROW";
    if (!isRange) return spell(*offset) + side;
    // The binder has made the distance into `key - distance`.
    const auto key =
        WindowRangeCast::Match(*call.OrderBy()[0].expression, call.SQLRangeOrderCasts());
    const auto distance = origin && key ? origin->Match(*offset, *key) : nullptr;
    if (!distance) throw Declined{"this RANGE frame is left to DuckDB"};
    return spell(*distance) + side;
  };
  const std::string start =
      bound(call.WindowStart(), call.StartExpr(), call.SQLRangeStartBoundary());
  const std::string end = bound(call.WindowEnd(), call.EndExpr(), call.SQLRangeEndBoundary());
  constexpr std::array kExcluded{"", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"};
  text += ' ' + unit + " BETWEEN " + start + " AND " + end +
          kExcluded.at(static_cast<size_t>(call.WindowExclude())) + ')';
  return spellAggregateCall(name, text, typesOf(arguments), call.GetReturnType());
}

/// The host has planned most subqueries as joins by now, but not all.
std::string SqlWriter::spellSubquery(const BoundSubqueryExpression& subquery) {
  const Expressions& operands = subquery.GetChildren();
  const SubqueryType type = subquery.GetSubqueryType();
  const Relation rows = write(*subquery.Subquery().plan);
  if (type == SubqueryType::EXISTS) return "EXISTS (" + selectAll(rows) + ')';
  if (type == SubqueryType::SCALAR && rows.columns.size() == 1) return '(' + selectAll(rows) + ')';
  std::optional<std::string> candidate;
  if (type == SubqueryType::ANY && operands.size() == 1 && rows.columns.size() == 1) {
    const LogicalType& target = subquery.GetChildTargets()[0];
    if (target == LogicalType::TIMESTAMP_TZ)
      translation_.timeZones.insert(context_.GetClientProperties().time_zone);
    candidate = spellCast(listOf(rows.columns), subquery.GetChildTypes()[0], target, false);
  }
  if (!candidate) throw Declined{"this subquery is left to DuckDB"};
  requireComparable(*operands[0]);
  return spellAny(spell(operands), subquery.ComparisonType(), *candidate, rows);
}

}  // namespace kiln::extension
