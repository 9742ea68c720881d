#include "QueryEngine/Optimizer/Expressions.h"

#include <unordered_map>

namespace kiln::optimizer {
namespace {

/// Inlining can double an expression with each definition.
constexpr size_t kMaxInlinedNodes = 512;

/// Any cast passes NULL on and adds none, but that from JSON, which has a null of its own.
bool hasNullFact(const Expr& expr, Fact fact) {
  return expr.isCall("cast")
             ? expr.args[0]->type.id() != TypeId::Other && expr.args[0]->type != TypeId::Json
             : hasFact(expr, fact);
}

ExprPtr connect(const char* connective, Conditions operands) {
  if (operands.size() == 1) return operands.front();
  return call(connective, TypeId::Boolean, std::move(operands));
}

bool hasExpr(const Conditions& conditions, const Expr& expr) {
  return std::ranges::any_of(conditions, [&](const ExprPtr& c) { return sameExpr(*c, expr); });
}

void factorDisjunction(const ExprPtr& disjunction, Conditions& conjuncts) {
  std::vector<Conditions> branches;
  for (const ExprPtr& arg : disjunction->args) splitConjunction(arg, branches.emplace_back());
  Conditions common = branches.front();
  for (const Conditions& branch : branches) {
    std::erase_if(common, [&](const ExprPtr& c) { return !hasExpr(branch, *c); });
  }
  if (common.empty()) {
    conjuncts.push_back(disjunction);
    return;
  }
  conjuncts.insert(conjuncts.end(), common.begin(), common.end());
  Conditions rest;
  for (Conditions& branch : branches) {
    std::erase_if(branch, [&](const ExprPtr& c) { return hasExpr(common, *c); });
    if (branch.empty()) return;  // The common part alone makes the OR true.
    rest.push_back(connect("and", std::move(branch)));
  }
  conjuncts.push_back(connect("or", std::move(rest)));
}

std::optional<bool> compareLiterals(const Expr& expr) {
  if (!isComparison(expr) || !expr.args[0]->type.isNumeric()) return std::nullopt;
  const auto* a = std::get_if<Int128>(&expr.args[0]->value);
  const auto* b = std::get_if<Int128>(&expr.args[1]->value);
  if (a == nullptr || b == nullptr) return std::nullopt;
  if (*a == *b) return callsAny(expr, {"=", "<=", ">="});
  return *a < *b ? callsAny(expr, {"<", "<=", "<>"}) : callsAny(expr, {">", ">=", "<>"});
}

ExprPtr foldCase(const ExprPtr& expr) {
  const std::vector<ExprPtr>& args = expr->args;
  size_t when = 0;
  for (; when + 1 < args.size() && args[when]->isLiteral(); when += 2) {
    if (args[when]->value == Scalar(Int128{1})) return args[when + 1];
  }
  return when + 1 == args.size() ? args.back() : expr;
}

class Inliner {
 public:
  explicit Inliner(const Compute& compute) {
    for (const auto& [column, value] : compute.definitions) {
      const size_t size = inlinedSize(*value);
      definitions_[column] = {size < kMaxInlinedNodes ? expand(value) : nullptr, size};
    }
  }

  ExprPtr expand(const ExprPtr& expr) const {
    bool tooLarge = false;
    const ExprPtr expanded = substitute(expr, [&](ColumnId column) -> ExprPtr {
      const auto found = definitions_.find(column);
      if (found == definitions_.end()) return nullptr;
      tooLarge |= found->second.value == nullptr;
      return found->second.value;
    });
    return tooLarge ? nullptr : expanded;
  }

 private:
  struct Expanded {
    ExprPtr value;
    size_t size;
  };

  size_t inlinedSize(const Expr& expr) const {
    if (expr.isColumn()) {
      const auto found = definitions_.find(expr.column);
      return found == definitions_.end() ? 1 : found->second.size;
    }
    size_t size = 1;
    for (const ExprPtr& arg : expr.args) size += inlinedSize(*arg);
    return std::min(size, kMaxInlinedNodes);
  }

  std::unordered_map<ColumnId, Expanded> definitions_;
};

}  // namespace

bool callsAny(const Expr& expr, std::initializer_list<std::string_view> functions) {
  return std::ranges::any_of(functions, [&](std::string_view name) { return expr.isCall(name); });
}

ExprPtr widenedColumn(const ExprPtr& expr) {
  if (!expr->isCall("cast")) return expr->isColumn() ? expr : nullptr;
  const Type& from = expr->args[0]->type;
  const bool widens =
      from.isInteger() && expr->type.isInteger() && expr->type.range().contains(from.range());
  return widens ? widenedColumn(expr->args[0]) : nullptr;
}

ExprPtr booleanLiteral(bool value) { return literal(Int128{value ? 1 : 0}, TypeId::Boolean); }

ExprPtr isNotNull(ExprPtr value) {
  return call("not", TypeId::Boolean, {call("is_null", TypeId::Boolean, {std::move(value)})});
}

ColumnSet strictColumns(const Expr& expr) {
  if (expr.isColumn()) return {expr.column};
  if (expr.isCall("in")) return strictColumns(*expr.args[0]);
  ColumnSet columns;
  if (hasNullFact(expr, Fact::PassesNull)) {
    for (const ExprPtr& arg : expr.args) columns.add(strictColumns(*arg));
  }
  return columns;
}

ColumnSet rejectedColumns(const Expr& condition) {
  if (condition.isCall("not") && condition.args[0]->isCall("is_null")) {
    return strictColumns(*condition.args[0]->args[0]);
  }
  if (!callsAny(condition, {"and", "or"})) return strictColumns(condition);
  ColumnSet columns = rejectedColumns(*condition.args[0]);
  for (size_t i = 1; i < condition.args.size(); ++i) {
    if (condition.isCall("and")) {
      columns.add(rejectedColumns(*condition.args[i]));
    } else {
      columns.keepOnly(rejectedColumns(*condition.args[i]));
    }
  }
  return columns;
}

ColumnSet rejectedColumns(const Join& join) {
  ColumnSet columns;
  for (const Join::Key& key : join.keys) {
    if (key.nullSafe) continue;
    columns.add(strictColumns(*key.probe));
    columns.add(strictColumns(*key.build));
  }
  for (const ExprPtr& condition : join.conditions) columns.add(rejectedColumns(*condition));
  return columns;
}

bool isNeverNull(const Expr& expr, const ColumnSet& nonNull) {
  if (expr.isColumn()) return nonNull.contains(expr.column);
  if (expr.isLiteral()) return !isNull(expr.value);
  if (hasFact(expr, Fact::NeverNull)) return true;
  const auto neverNull = [&](const ExprPtr& arg) { return isNeverNull(*arg, nonNull); };
  if (expr.isCall("coalesce")) return std::ranges::any_of(expr.args, neverNull);
  return hasNullFact(expr, Fact::AddsNoNull) && std::ranges::all_of(expr.args, neverNull);
}

ExprPtr asCondition(const Join::Key& key) {
  return call(key.nullSafe ? "not_distinct" : "=", TypeId::Boolean, {key.probe, key.build});
}

std::optional<Join::Key> asKey(const Expr& condition, const ColumnSet& probe,
                               const ColumnSet& build) {
  if (!callsAny(condition, {"=", "not_distinct"})) return std::nullopt;
  const ExprPtr& a = condition.args[0];
  const ExprPtr& b = condition.args[1];
  if (probe.covers(condition) || build.covers(condition)) return std::nullopt;
  const bool nullSafe = condition.isCall("not_distinct");
  if (probe.covers(*a) && build.covers(*b)) return Join::Key{a, b, nullSafe};
  if (probe.covers(*b) && build.covers(*a)) return Join::Key{b, a, nullSafe};
  return std::nullopt;
}

void splitAndFactor(const ExprPtr& condition, Conditions& conjuncts) {
  if (condition->isCall("and")) {
    for (const ExprPtr& arg : condition->args) splitAndFactor(arg, conjuncts);
  } else if (condition->isCall("or")) {
    factorDisjunction(condition, conjuncts);
  } else if (condition->value != Scalar(Int128{1})) {
    conjuncts.push_back(condition);
  }
}

ExprPtr impliedOn(const ExprPtr& condition, const ColumnSet& columns) {
  if (columns.covers(*condition)) return condition;
  if (!callsAny(*condition, {"and", "or"})) return nullptr;
  Conditions parts;
  for (const ExprPtr& arg : condition->args) {
    if (ExprPtr part = impliedOn(arg, columns)) {
      parts.push_back(std::move(part));
    } else if (condition->isCall("or")) {
      return nullptr;
    }
  }
  return parts.empty() ? nullptr : connect(condition->function.c_str(), std::move(parts));
}

ExprPtr foldConstants(const ExprPtr& expr) {
  if (expr->args.empty()) return expr;
  std::vector<ExprPtr> args;
  args.reserve(expr->args.size());
  for (const ExprPtr& arg : expr->args) args.push_back(foldConstants(arg));
  const ExprPtr folded =
      args == expr->args ? expr : call(expr->function, expr->type, std::move(args));
  if (const std::optional<bool> result = compareLiterals(*folded)) return booleanLiteral(*result);
  return folded->isCall("case") ? foldCase(folded) : folded;
}

ExprPtr inlineDefinitions(const ExprPtr& expr, const Compute& compute) {
  return Inliner(compute).expand(expr);
}

}  // namespace kiln::optimizer
