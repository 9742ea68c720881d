#include "QueryEngine/Optimizer/Delegate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "QueryEngine/Optimizer/Expressions.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "Shared/Forced.h"
#include "Shared/Unsupported.h"

// NOLINTBEGIN(misc-no-recursion): expressions have a limited depth.

namespace kiln {
namespace {

bool hasEffects(const Compute& delegating) {
  return delegating.definitions[0].value->args[0]->isCall(kEffectFunction);
}

bool hasColumnsOf(const Node& node, const Expr& expr) {
  const std::vector<ColumnId> available = availableColumns(node);
  return contains(expr, [](const Expr& part) { return part.isColumn(); }) &&
         !contains(expr, [&](const Expr& part) {
           return part.isColumn() && std::ranges::count(available, part.column) == 0;
         });
}

/// Whether it takes or gives a type that Kiln lacks.
bool isOpaque(const Expr& expr) {
  return expr.type.id() == TypeId::Other || contains(expr, [](const Expr& part) {
           return part.isColumn() && part.type.id() == TypeId::Other;
         });
}

void insertAbove(NodePtr& node, Node::Operator op) {
  const double rows = node->estimatedRows;
  node = makeNode(std::move(op), std::move(node));
  node->estimatedRows = rows;
}

Compute::Definition delegatedColumn(Plan& plan, const ExprPtr& expr) {
  const std::string name = toString(*expr, [&](ColumnId id) { return plan.columns[id].name; });
  return {plan.addColumn(name, expr->type),
          call(std::string(kDelegatedFunction), expr->type, {expr})};
}

class Delegator {
 public:
  Delegator(Plan& plan, const Expr& call) : plan_(plan), call_(call) {}

  bool run() {
    optimizer::rewriteBottomUp(plan_, [this](NodePtr& node) {
      if (!isDelegating(*node)) rewrite(node);
    });
    return moved_ && !stuck_;
  }

 private:
  bool holdsCall(const ExprPtr& expr) const {
    return contains(*expr, [this](const Expr& part) { return sameExpr(part, call_); });
  }

  /// Whether DuckDB is to have all of `expr`, which holds the call.
  bool goesWhole(const Expr& expr) const {
    if (expr.isCall(kSortKeyFunction) || expr.isCall(kOrderKeyFunction)) return false;
    if (sameExpr(expr, call_) || isForeignCall(expr)) return true;
    for (size_t i = 0; i < expr.args.size(); ++i) {
      const ExprPtr& arg = expr.args[i];
      if ((guards(expr, i) || arg->type.id() == TypeId::Other) && holdsCall(arg)) return true;
    }
    return false;
  }

  /// `expr` with columns in place of its delegated parts, which the first of `inputs` that has
  /// their columns now defines.
  ExprPtr hoist(const ExprPtr& expr, std::span<NodePtr> inputs) {
    if (!holdsCall(expr)) return expr;
    if (!goesWhole(*expr)) {
      std::vector<ExprPtr> args;
      args.reserve(expr->args.size());
      for (const ExprPtr& arg : expr->args) args.push_back(hoist(arg, inputs));
      return call(expr->function, expr->type, std::move(args));
    }
    const auto input =
        std::ranges::find_if(inputs, [&](const NodePtr& one) { return hasColumnsOf(*one, *expr); });
    if (input == inputs.end() || isOpaque(*expr)) {
      stuck_ = true;
      return expr;
    }
    moved_ = true;
    return plan_.ref(define(*input, expr));
  }

  /// Expressions over the same rows share one trip.
  ColumnId define(NodePtr& input, const ExprPtr& expr) {
    if (!isDelegating(*input) || hasEffects(*input->as<Compute>()) ||
        !hasColumnsOf(*input->inputs[0], *expr)) {
      insertAbove(input, Compute{});
    }
    auto& definitions = input->as<Compute>()->definitions;
    for (const Compute::Definition& known : definitions) {
      if (sameExpr(*known.value->args[0], *expr)) return known.column;
    }
    return definitions.emplace_back(delegatedColumn(plan_, expr)).column;
  }

  /// Its definitions may refer to those before them, so it is built again from one to the next.
  void rewriteCompute(NodePtr& node) {
    NodePtr rows = std::move(node->inputs[0]);
    std::vector<Compute::Definition> later;
    const auto usesLater = [&](const Expr& part) {
      return part.isColumn() &&
             std::ranges::count(later, part.column, &Compute::Definition::column) > 0;
    };
    for (const auto& [column, value] : node->as<Compute>()->definitions) {
      if (holdsCall(value) && contains(*value, usesLater)) {
        insertAbove(rows, Compute{std::exchange(later, {})});
      }
      later.push_back({column, hoist(value, {&rows, 1})});
    }
    node->inputs[0] = std::move(rows);
    node->op = Compute{std::move(later)};
  }

  /// The conditions before the call's, and those that cannot fail, spare it rows.
  void splitFilter(Node& node) {
    const auto mayFail = [](const Expr& part) {
      return part.kind == Expr::Kind::Call && !hasFact(part, Fact::NeverFails);
    };
    optimizer::Conditions first;
    optimizer::Conditions rest;
    for (const ExprPtr& condition : node.as<Filter>()->conditions) {
      const bool waits = holdsCall(condition) || (!rest.empty() && contains(*condition, mayFail));
      (waits ? rest : first).push_back(condition);
    }
    node.op = Filter{std::move(rest)};
    if (first.empty()) return;
    NodePtr& input = node.inputs[0];
    // As if all conditions dropped the same share.
    const double share = node.estimatedRows / std::max(input->estimatedRows, 1.0);
    const auto part = static_cast<double>(first.size()) /
                      static_cast<double>(first.size() + node.as<Filter>()->conditions.size());
    insertAbove(input, Filter{std::move(first)});
    input->estimatedRows *= std::pow(share, part);
  }

  /// Of an inner join with keys, conditions from the call's on become a Filter above.
  void splitJoin(NodePtr& node) {
    Join& join = *node->as<Join>();
    const auto first = std::ranges::find_if(
        join.conditions, [this](const ExprPtr& condition) { return holdsCall(condition); });
    if (join.kind != JoinKind::Inner || join.keys.empty() || first == join.conditions.end()) return;
    Filter rest{{first, join.conditions.end()}};
    join.conditions.erase(first, join.conditions.end());
    rewrite(node);
    insertAbove(node, std::move(rest));
  }

  void rewrite(NodePtr& node) {
    bool holds = false;
    forEachExpr(std::as_const(*node), [&](const ExprPtr& expr) { holds |= holdsCall(expr); });
    if (!holds) return;
    if (node->as<Compute>() != nullptr) return rewriteCompute(node);
    if (node->as<Join>() != nullptr) splitJoin(node);
    if (node->as<Filter>() != nullptr) splitFilter(*node);
    forEachExpr(*node, [&](ExprPtr& expr) { expr = hoist(expr, node->inputs); });
  }

  Plan& plan_;
  const Expr& call_;
  bool moved_ = false;
  bool stuck_ = false;
};

}  // namespace

bool delegate(Plan& plan, const Expr& call) {
  if (!(call.isColumn() ? delegateWindow(plan, call.column) : Delegator(plan, call).run()))
    return false;
  pruneColumns(plan);
  return true;
}

std::optional<ColumnId> delegateEffects(Plan& plan) {
  std::map<ColumnId, Compute::Definition> byBits;
  forEachNode(plan, [&](Node& node) {
    if (isDelegating(node)) return;
    forEachExpr(node, [&](ExprPtr& expr) {
      expr = rewrite(expr, [&](const ExprPtr& part) -> ExprPtr {
        if (!part->isCall(kEffectFunction)) return nullptr;
        const ColumnId bits = part->args[1]->column;
        if (!byBits.contains(bits)) byBits[bits] = delegatedColumn(plan, part);
        return plan.ref(byBits[bits].column);
      });
    });
  });
  if (byBits.empty()) return std::nullopt;
  const ColumnId first = byBits.begin()->second.column;

  optimizer::rewriteBottomUp(plan, [&](NodePtr& node) {
    if (node->as<Draw>() == nullptr) return;
    Compute effects;
    for (const ColumnId bits : node->as<Draw>()->columns) {
      const auto found = byBits.find(bits);
      if (found == byBits.end()) continue;
      const Expr& value = *found->second.value;
      if (isOpaque(value) || !hasColumnsOf(*node, value)) continue;
      effects.definitions.push_back(byBits.extract(found).mapped());
    }
    if (!effects.definitions.empty()) insertAbove(node, std::move(effects));
  });
  if (!byBits.empty())
    throw notSupported(plan.columns[byBits.begin()->second.column].name, " in this place");
  pruneColumns(plan);
  return first;
}

bool delegateAggregates(Plan& plan) {
  const auto isLacking = [&](const Aggregate::Function& function) {
    return isForced(Forced::Delegation) ||
           findOverload(FunctionKind::Aggregate, function.name,
                        typesOf(withoutOrder(function.args)),
                        plan.columns[function.column].type) == nullptr;
  };
  const auto cannotGo = [&](const Aggregate::Function& function) {
    const auto cannotPass = [](const ExprPtr& arg) {
      return arg->type.id() == TypeId::Other || arg->isCall(kSortKeyFunction);
    };
    return hasFact(function, Fact::UsesOrder) || function.name == "only_value" ||
           plan.columns[function.column].type.id() == TypeId::Other ||
           std::ranges::any_of(function.args, cannotPass);
  };
  bool any = false;
  forEachNode(plan, [&](Node& node) {
    auto* aggregate = node.as<Aggregate>();
    if (aggregate == nullptr || std::ranges::none_of(aggregate->functions, isLacking) ||
        std::ranges::any_of(aggregate->functions, cannotGo)) {
      return;
    }
    any = aggregate->delegated = true;
  });
  return any;
}

void delegateSome(Plan& plan) {
  std::vector<ExprPtr> calls;
  forEachNode(std::as_const(plan), [&](const Node& node) {
    if (isDelegating(node)) return;
    forEachExpr(node, [&](const ExprPtr& expr) {
      contains(*expr, [&](const Expr& part) {
        if (part.kind == Expr::Kind::Call) calls.push_back(std::make_shared<Expr>(part));
        return false;
      });
    });
  });
  for (size_t i = calls.size() % 3; i < calls.size(); i += 3) {
    Plan changed = clonePlan(plan);
    if (!calls[i]->isCall(kSortKeyFunction) && delegate(changed, *calls[i]))
      plan = std::move(changed);
  }
}

bool paysToDelegate(const Plan& plan, optimizer::Tables tables, uint64_t memoryBytes) {
  // In units of the time that DuckDB takes to scan a row.
  constexpr double kHashOrSort = 3;
  constexpr double kTrip = 8;
  constexpr double kOperatorStart = 50'000;
  constexpr double kRowBytes = 64;
  double work = 0;
  double delegated = 0;
  forEachNode(plan, [&](const Node& node) {
    const auto* aggregate = node.as<Aggregate>();
    if (const auto* scan = node.as<Scan>()) {
      work += static_cast<double>(tables[scan->table]->rows());
    } else if (isDelegating(node)) {
      delegated += node.estimatedRows;
    } else if (aggregate != nullptr && aggregate->delegated) {
      delegated += node.inputs[0]->estimatedRows;
    } else if (node.as<Join>() || node.as<AsofJoin>() || node.as<Sort>() || node.as<Window>() ||
               (aggregate != nullptr && !aggregate->keys.empty())) {
      work += kOperatorStart;
      for (const NodePtr& input : node.inputs) work += kHashOrSort * input->estimatedRows;
    }
  });
  return kTrip * delegated <= work && kRowBytes * delegated <= static_cast<double>(memoryBytes) / 8;
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
