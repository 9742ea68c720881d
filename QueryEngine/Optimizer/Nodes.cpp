#include "QueryEngine/Optimizer/Nodes.h"

#include <utility>

#include "Shared/Log.h"

namespace kiln::optimizer {
namespace {

bool isCheap(const Expr& expr) {
  if (expr.kind != Expr::Kind::Call) return true;
  return hasFact(expr, Fact::Cheap) &&
         std::ranges::all_of(expr.args, [](const ExprPtr& arg) { return isCheap(*arg); });
}

NodePtr renameColumns(Plan& plan, NodePtr node, Renames& renames) {
  forEachDefinition(*node, [&](ColumnId& column) {
    const ColumnId fresh = plan.addColumn(plan.columns[column].name, plan.columns[column].type);
    renames[column] = fresh;
    column = fresh;
  });
  substituteIn(*node, [&](ColumnId column) { return plan.ref(renames.at(column)); });
  return node;
}

}  // namespace
namespace {

void rewriteTree(NodePtr& slot, FunctionRef<void(NodePtr&)> visit) {
  for (NodePtr& input : slot->inputs) rewriteTree(input, visit);
  visit(slot);
}

}  // namespace

void forEachTree(Plan& plan, FunctionRef<void(NodePtr&)> visit) {
  for (NodePtr& shared : plan.shared) visit(shared);
  visit(plan.root);
}

void rewriteBottomUp(Plan& plan, FunctionRef<void(NodePtr&)> visit) {
  forEachTree(plan, [&](NodePtr& tree) { rewriteTree(tree, visit); });
}

NodePtr filtered(NodePtr input, const Conditions& conditions) {
  if (conditions.empty()) return input;
  if (!input->as<Filter>()) input = makeNode(Filter{}, std::move(input));
  Conditions& existing = input->as<Filter>()->conditions;
  for (const ExprPtr& condition : conditions) {
    const auto same = [&](const ExprPtr& other) { return sameExpr(*other, *condition); };
    if (std::ranges::none_of(existing, same)) existing.push_back(condition);
  }
  return input;
}

NodePtr computed(NodePtr input, std::vector<Compute::Definition> definitions) {
  if (definitions.empty()) return input;
  return makeNode(Compute{std::move(definitions)}, std::move(input));
}

void substituteIn(Node& node, FunctionRef<ExprPtr(ColumnId)> replacement) {
  forEachExpr(node, [&](ExprPtr& expr) { expr = substitute(expr, replacement); });
}

std::optional<JoinKind> mirrored(JoinKind kind) {
  using enum JoinKind;
  if (kind == Inner || kind == Full) return kind;
  for (const auto& [a, b] : {std::pair{Left, Right}, {Semi, RightSemi}, {Anti, RightAnti}}) {
    if (kind == a) return b;
    if (kind == b) return a;
  }
  return std::nullopt;
}

void swapSides(Node& node) {
  Join& join = *node.as<Join>();
  const std::optional<JoinKind> kind = mirrored(join.kind);
  KILN_CHECK(kind.has_value());
  join.kind = *kind;
  for (Join::Key& key : join.keys) std::swap(key.probe, key.build);
  std::swap(node.inputs[0], node.inputs[1]);
}

bool padsInput(JoinKind kind, size_t input) {
  using enum JoinKind;
  return kind == Full || (input == 0 ? kind == Right : kind == Left || kind == Single);
}

bool ignoresUnmatched(JoinKind kind, size_t input) {
  using enum JoinKind;
  if (kind == Inner || kind == Semi || kind == RightSemi) return true;
  if (kind == Full) return false;
  return (kind == Right || kind == RightAnti) == (input == 0);
}

const Column* scannedColumn(const Node& node, ColumnId column, Tables tables) {
  const auto* scan = node.as<Scan>();
  if (scan == nullptr) return nullptr;
  const auto binding = std::ranges::find(scan->columns, column, &Scan::Binding::column);
  if (binding == scan->columns.end()) return nullptr;
  return tables[scan->table]->column(binding->field).get();
}

bool isIndexed(const Column& column) {
  return column.encoding().kind == Encoding::Kind::Integer && column.looksUnique() &&
         (column.statistics().sequential || column.hasRankIndex());
}

bool isCheapToRepeat(const Node& node) {
  if (node.as<Scan>() || node.as<Series>()) return true;
  if (!node.as<Filter>() && !node.as<Compute>()) return false;
  bool cheap = true;
  forEachExpr(node, [&](const ExprPtr& expr) { cheap = cheap && isCheap(*expr); });
  return cheap && isCheapToRepeat(*node.inputs[0]);
}

NodePtr copyWithNewColumns(Plan& plan, const Node& node, Renames& renames) {
  NodePtr copy = makeNode(node.op);
  for (const NodePtr& input : node.inputs) {
    copy->inputs.push_back(copyWithNewColumns(plan, *input, renames));
  }
  return renameColumns(plan, std::move(copy), renames);
}

NodePtr copyOnto(Plan& plan, const Node& node, NodePtr input, Renames& renames) {
  return renameColumns(plan, makeNode(node.op, std::move(input)), renames);
}

}  // namespace kiln::optimizer
