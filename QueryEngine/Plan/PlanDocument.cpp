#include "QueryEngine/Plan/PlanDocument.h"

#include <utility>

#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Plan/PlanMembers.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

void collectParameters(const Expr& expr, std::vector<std::optional<Type>>& types) {
  for (const ExprPtr& arg : expr.args) collectParameters(*arg, types);
  const std::optional<size_t> index = parameterIndex(expr);
  if (!index) return;
  if (types.size() <= *index) types.resize(*index + 1);
  std::optional<Type>& known = types[*index];
  if (known && *known != expr.type) {
    throw InputError(
        concat("Parameter ", expr.function, " is both ", known->name(), " and ", expr.type.name()));
  }
  known = expr.type;
}

ExprPtr withValues(const ExprPtr& expr, std::span<const Scalar> values) {
  if (const auto index = parameterIndex(*expr)) return literal(values[*index], expr->type);
  std::vector<ExprPtr> args = expr->args;
  for (ExprPtr& arg : args) arg = withValues(arg, values);
  return args == expr->args ? expr : call(expr->function, expr->type, std::move(args));
}

}  // namespace

NodePtr cloneNode(const Node& node) {
  NodePtr copy = makeNode(node.op);
  copy->output = node.output;
  copy->estimatedRows = node.estimatedRows;
  for (const NodePtr& input : node.inputs) copy->inputs.push_back(cloneNode(*input));
  return copy;
}

Plan clonePlan(const Plan& plan) {
  Plan copy{.columns = plan.columns, .root = cloneNode(*plan.root), .outputs = plan.outputs};
  for (const NodePtr& shared : plan.shared) {
    copy.shared.push_back(shared ? cloneNode(*shared) : nullptr);
  }
  return copy;
}

void forEachNode(Plan& plan, FunctionRef<void(Node&)> visit) {
  for (const NodePtr& shared : plan.shared) {
    if (shared) forEachNode(*shared, visit);
  }
  forEachNode(*plan.root, visit);
}

void forEachNode(const Plan& plan, FunctionRef<void(const Node&)> visit) {
  for (const NodePtr& shared : plan.shared) {
    if (shared) forEachNode(std::as_const(*shared), visit);
  }
  forEachNode(std::as_const(*plan.root), visit);
}

void bindParameters(Plan& plan, std::span<const Scalar> values) {
  forEachNode(plan, [&](Node& node) {
    forEachExpr(node, [&](ExprPtr& expr) { expr = withValues(expr, values); });
  });
}

PlanDocument PlanDocument::clone() const { return {clonePlan(plan), tables}; }

std::pair<NodePtr, std::vector<Plan::Output>> PlanDocument::absorb(PlanDocument other) {
  const auto first = static_cast<ColumnId>(plan.columns.size());
  std::ranges::move(other.plan.columns, std::back_inserter(plan.columns));
  const auto shifted = [&](ColumnId column) { return plan.ref(first + column); };
  forEachNode(other.plan, [&](Node& node) {
    forEachMember<ColumnId>(node, [&](ColumnId& column) { column += first; });
    forEachExpr(node, [&](ExprPtr& expr) { expr = substitute(expr, shifted); });
    if (auto* scan = node.as<Scan>()) scan->table += tables.size();
    if (auto* scan = node.as<SharedScan>()) scan->index += plan.shared.size();
  });
  for (Plan::Output& output : other.plan.outputs) output.column += first;
  std::ranges::move(other.plan.shared, std::back_inserter(plan.shared));
  std::ranges::move(other.tables, std::back_inserter(tables));
  return {std::move(other.plan.root), std::move(other.plan.outputs)};
}

std::vector<std::optional<Type>> PlanDocument::parameters() const {
  std::vector<std::optional<Type>> types;
  forEachNode(plan, [&](const Node& node) {
    forEachExpr(node, [&](const ExprPtr& expr) { collectParameters(*expr, types); });
  });
  return types;
}

}  // namespace kiln
