#include "QueryEngine/Plan/Plan.h"

#include <array>
#include <utility>

#include "QueryEngine/Plan/PlanDocument.h"
#include "QueryEngine/Plan/PlanMembers.h"

namespace kiln {
namespace {

void appendAvailable(const Node& node, std::vector<ColumnId>& columns) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (yieldsInput(node, i)) appendAvailable(*node.inputs[i], columns);
  }
  forEachDefinition(node, [&](ColumnId column) { columns.push_back(column); });
}

}  // namespace

void forEachExpr(Node& node, FunctionRef<void(ExprPtr&)> visit) {
  forEachMember<ExprPtr>(node, [&](ExprPtr& expr) {
    if (expr) visit(expr);
  });
}

void forEachExpr(const Node& node, FunctionRef<void(const ExprPtr&)> visit) {
  forEachExpr(const_cast<Node&>(node), [&](ExprPtr& expr) { visit(expr); });
}

void forEachDefinition(Node& node, FunctionRef<void(ColumnId&)> visit) {
  if (auto* scan = node.as<Scan>()) {
    for (auto& binding : scan->columns) visit(binding.column);
  } else if (auto* shared = node.as<SharedScan>()) {
    for (auto& binding : shared->columns) visit(binding.column);
  } else if (auto* values = node.as<Values>()) {
    for (auto& column : values->columns) visit(column);
  } else if (auto* series = node.as<Series>()) {
    visit(series->column);
  } else if (auto* compute = node.as<Compute>()) {
    for (auto& definition : compute->definitions) visit(definition.column);
  } else if (auto* aggregate = node.as<Aggregate>()) {
    for (auto& key : aggregate->keys) visit(key.column);
    for (auto& function : aggregate->functions) visit(function.column);
  } else if (auto* join = node.as<Join>()) {
    if (join->kind == JoinKind::Mark) visit(join->mark);
  } else if (auto* all = node.as<UnionAll>()) {
    for (auto& column : all->columns) visit(column);
  } else if (auto* window = node.as<Window>()) {
    for (auto& function : window->functions) visit(function.call.column);
  } else if (auto* unnest = node.as<Unnest>()) {
    for (auto& list : unnest->lists) visit(list.column);
  } else if (auto* draw = node.as<Draw>()) {
    std::ranges::for_each(draw->columns, visit);
  } else if (auto* recursion = node.as<Recursion>()) {
    std::ranges::for_each(recursion->columns, visit);
  } else if (auto* working = node.as<WorkingRows>()) {
    std::ranges::for_each(working->columns, visit);
  }
}

void forEachDefinition(const Node& node, FunctionRef<void(ColumnId)> visit) {
  forEachDefinition(const_cast<Node&>(node), [&](ColumnId& column) { visit(column); });
}

void forEachNode(Node& node, FunctionRef<void(Node&)> visit) {
  for (const NodePtr& input : node.inputs) forEachNode(*input, visit);
  visit(node);
}

void forEachNode(const Node& node, FunctionRef<void(const Node&)> visit) {
  for (const NodePtr& input : node.inputs) forEachNode(std::as_const(*input), visit);
  visit(node);
}

bool hasRecursion(const Plan& plan) {
  bool found = false;
  forEachNode(plan, [&](const Node& node) { found |= node.as<Recursion>() != nullptr; });
  return found;
}

bool yieldsInput(const Node& node, size_t input) {
  const Join* join = node.as<Join>();
  if (join == nullptr)
    return !node.as<Aggregate>() && !node.as<UnionAll>() && !node.as<Recursion>();
  switch (join->kind) {
    case JoinKind::Semi:
    case JoinKind::Anti:
    case JoinKind::Mark:
      return input == 0;
    case JoinKind::RightSemi:
    case JoinKind::RightAnti:
      return input == 1;
    default:
      return true;
  }
}

std::vector<ColumnId> availableColumns(const Node& node) {
  std::vector<ColumnId> columns;
  appendAvailable(node, columns);
  return columns;
}

std::string_view operatorName(const Node& node) {
  static constexpr std::array<std::string_view, std::variant_size_v<Node::Operator>> kNames{
      "Scan",      "SharedScan", "Values", "Series",    "Filter",     "Compute",
      "Aggregate", "Join",       "Sort",   "Limit",     "UnionAll",   "Window",
      "AsofJoin",  "Unnest",     "Draw",   "Recursion", "WorkingRows"};
  return kNames.at(node.op.index());
}

std::string_view toString(JoinKind kind) {
  static constexpr std::array<std::string_view, 10> kNames{
      "Inner", "Left", "Right", "Full", "Single", "Semi", "Anti", "RightSemi", "RightAnti", "Mark"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace kiln
