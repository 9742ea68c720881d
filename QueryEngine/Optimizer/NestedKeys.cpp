// A nested value is a string whose bytes do not have its order, nor, if it holds floats or
// intervals, its equality. Wherever those matter it gives way to its `order_key`.

#include "QueryEngine/Optimizer/Passes.h"
#include "QueryEngine/Plan/Functions.h"
#include "Shared/Unsupported.h"

namespace kiln::optimizer {
namespace {

void forOrder(ExprPtr& value) {
  const Type& type = value->type;
  if (type.contains([](const Type& part) { return part.id() == TypeId::Opaque; })) {
    throw notSupported("comparing values of type ", type.name());
  }
  if (type.isNested()) value = call(std::string(kOrderKeyFunction), TypeId::Blob, {value});
}

void forEquality(ExprPtr& value) {
  if (!value->type.equalMeansSame()) forOrder(value);
}

// NOLINTNEXTLINE(misc-no-recursion): expressions have a limited depth.
ExprPtr compareKeys(const ExprPtr& expr) {
  const bool isSortKey = expr->isCall(kSortKeyFunction);
  if (!isSortKey && !expr->isCall("in") && !hasFact(expr->function, Fact::Compares)) return nullptr;
  const bool orders = isSortKey || callsAny(*expr, {"<", "<=", ">", ">="});
  if (!isSortKey && expr->args[0]->type.id() == TypeId::Opaque) return nullptr;  // DuckDB's to do.
  std::vector<ExprPtr> args = expr->args;
  for (ExprPtr& arg : args) (orders ? forOrder : forEquality)(arg = rewrite(arg, &compareKeys));
  return args == expr->args ? expr : call(expr->function, expr->type, std::move(args));
}

void useKeys(Aggregate::Function& function) {
  const size_t operands = withoutOrder(function.args).size();
  if (operands == 1 && (function.name == "min" || function.name == "max") &&
      function.args[0]->type.isNested()) {
    function = {function.column,
                "arg_" + function.name,
                {function.args[0], function.args[0]},
                false,
                function.filter};
  }
  if (hasFact(function, Fact::OrdersByLast)) forOrder(function.args[1]);
}

void useKeys(std::vector<Join::Key>& keys) {
  for (Join::Key& key : keys) {
    forEquality(key.probe);
    forEquality(key.build);
  }
}

void useKeys(Aggregate& aggregate, Plan& plan) {
  for (Aggregate::Function& function : aggregate.functions) useKeys(function);
  for (Aggregate::Key& key : aggregate.keys) {
    const ExprPtr value = key.value;
    forEquality(key.value);
    if (key.value == value) continue;
    aggregate.functions.push_back(
        {std::exchange(key.column, plan.addColumn("key", TypeId::Blob)), "first", {value}});
  }
}

}  // namespace

void useKeysOfNestedValues(Plan& plan) {
  forEachNode(plan, [&](Node& node) {
    forEachExpr(node, [](ExprPtr& expr) { expr = rewrite(expr, &compareKeys); });
    if (auto* sort = node.as<Sort>()) {
      for (Sort::Key& key : sort->keys) forOrder(key.value);
    } else if (auto* window = node.as<Window>()) {
      std::ranges::for_each(window->partition, forEquality);
      for (Sort::Key& key : window->order) forOrder(key.value);
      for (Window::Function& function : window->functions) useKeys(function.call);
    } else if (auto* join = node.as<Join>()) {
      useKeys(join->keys);
    } else if (auto* asof = node.as<AsofJoin>()) {
      useKeys(asof->keys);
    } else if (auto* aggregate = node.as<Aggregate>()) {
      useKeys(*aggregate, plan);
    }
  });
}

}  // namespace kiln::optimizer
