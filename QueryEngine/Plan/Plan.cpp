#include "QueryEngine/Plan/Plan.h"

#include <array>
#include <utility>

namespace kiln {
namespace {

// `AnyNode` is `Node` or `const Node`.

template <typename AnyFunction, typename Visit>
void visitCall(AnyFunction& function, const Visit& visit) {
  for (auto& arg : function.args) visit(arg);
  if (function.filter) visit(function.filter);
}

template <typename AnyWindow, typename Visit>
void visitWindow(AnyWindow& window, const Visit& visit) {
  for (auto& key : window.partition) visit(key);
  for (auto& key : window.order) visit(key.value);
  for (auto& function : window.functions) {
    visitCall(function.call, visit);
    if (function.frame.start.value) visit(function.frame.start.value);
    if (function.frame.end.value) visit(function.frame.end.value);
  }
}

template <typename AnyJoin, typename Visit>
void visitKeys(AnyJoin& join, const Visit& visit) {
  for (auto& key : join.keys) {
    visit(key.probe);
    visit(key.build);
  }
}

template <typename AnyNode, typename Visit>
void visitExprs(AnyNode& node, const Visit& visit) {
  if (auto* values = node.template as<Values>()) {
    for (auto& row : values->rows) {
      for (auto& value : row) visit(value);
    }
  } else if (auto* filter = node.template as<Filter>()) {
    for (auto& condition : filter->conditions) visit(condition);
  } else if (auto* compute = node.template as<Compute>()) {
    for (auto& definition : compute->definitions) visit(definition.value);
  } else if (auto* aggregate = node.template as<Aggregate>()) {
    for (auto& key : aggregate->keys) visit(key.value);
    for (auto& function : aggregate->functions) visitCall(function, visit);
  } else if (auto* join = node.template as<Join>()) {
    visitKeys(*join, visit);
    for (auto& condition : join->conditions) visit(condition);
    if (join->markCondition) visit(join->markCondition);
  } else if (auto* sort = node.template as<Sort>()) {
    for (auto& key : sort->keys) visit(key.value);
  } else if (auto* window = node.template as<Window>()) {
    visitWindow(*window, visit);
  } else if (auto* asof = node.template as<AsofJoin>()) {
    visitKeys(*asof, visit);
    visit(asof->nearest);
  }
}

template <typename AnyNode, typename Visit>
void visitDefinitions(AnyNode& node, const Visit& visit) {
  if (auto* scan = node.template as<Scan>()) {
    for (auto& binding : scan->columns) visit(binding.column);
  } else if (auto* shared = node.template as<SharedScan>()) {
    for (auto& binding : shared->columns) visit(binding.column);
  } else if (auto* values = node.template as<Values>()) {
    for (auto& column : values->columns) visit(column);
  } else if (auto* series = node.template as<Series>()) {
    visit(series->column);
  } else if (auto* compute = node.template as<Compute>()) {
    for (auto& definition : compute->definitions) visit(definition.column);
  } else if (auto* aggregate = node.template as<Aggregate>()) {
    for (auto& key : aggregate->keys) visit(key.column);
    for (auto& function : aggregate->functions) visit(function.column);
  } else if (auto* join = node.template as<Join>()) {
    if (join->kind == JoinKind::Mark) visit(join->mark);
  } else if (auto* all = node.template as<UnionAll>()) {
    for (auto& column : all->columns) visit(column);
  } else if (auto* window = node.template as<Window>()) {
    for (auto& function : window->functions) visit(function.call.column);
  }
}

void appendAvailable(const Node& node, std::vector<ColumnId>& columns) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (yieldsInput(node, i)) appendAvailable(*node.inputs[i], columns);
  }
  forEachDefinition(node, [&](ColumnId column) { columns.push_back(column); });
}

}  // namespace

void forEachExpr(Node& node, FunctionRef<void(ExprPtr&)> visit) { visitExprs(node, visit); }

void forEachExpr(const Node& node, FunctionRef<void(const ExprPtr&)> visit) {
  visitExprs(node, visit);
}

void forEachDefinition(Node& node, FunctionRef<void(ColumnId&)> visit) {
  visitDefinitions(node, visit);
}

void forEachDefinition(const Node& node, FunctionRef<void(ColumnId)> visit) {
  visitDefinitions(node, visit);
}

void forEachNode(Node& node, FunctionRef<void(Node&)> visit) {
  for (const NodePtr& input : node.inputs) forEachNode(*input, visit);
  visit(node);
}

void forEachNode(const Node& node, FunctionRef<void(const Node&)> visit) {
  for (const NodePtr& input : node.inputs) forEachNode(std::as_const(*input), visit);
  visit(node);
}

bool yieldsInput(const Node& node, size_t input) {
  const Join* join = node.as<Join>();
  if (join == nullptr) return node.as<Aggregate>() == nullptr && node.as<UnionAll>() == nullptr;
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
      "Scan", "SharedScan", "Values", "Series",   "Filter", "Compute", "Aggregate",
      "Join", "Sort",       "Limit",  "UnionAll", "Window", "AsofJoin"};
  return kNames.at(node.op.index());
}

std::string_view toString(JoinKind kind) {
  static constexpr std::array<std::string_view, 10> kNames{
      "Inner", "Left", "Right", "Full", "Single", "Semi", "Anti", "RightSemi", "RightAnti", "Mark"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace kiln
