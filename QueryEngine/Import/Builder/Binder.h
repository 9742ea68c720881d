#pragma once

#include <functional>

#include "QueryEngine/Import/Builder/Coercion.h"
#include "QueryEngine/Import/Builder/Syntax.h"

namespace kiln {

/// Resolves the names and types in one step of a plan, among the outputs that `draft` has.
class Binder {
 public:
  Binder(std::string_view step, const QueryPlan::Draft& draft) : step_(step), draft_(draft) {}

  /// Stands for an aggregate; without it, one is an error.
  std::function<ExprPtr(const Expression&)> onAggregate;

  ExprPtr value(const Expression& expression) const { return operand(expression).expr; }
  ExprPtr condition(const Expression& expression) const;
  /// The aggregate, without its column, and its type.
  std::pair<Aggregate::Function, Type> aggregate(const Expression& expression) const;

  /// The name of the column that an expression yields, and what qualifies it.
  std::pair<std::string, std::string> nameOf(const Expression& expression, const Expr& bound) const;

  [[noreturn]] void fail(std::string_view problem) const;

 private:
  TypedOperand operand(const Expression& expression) const;
  std::vector<TypedOperand> operands(const Expression& call) const;
  size_t findOutput(std::string_view name) const;
  ExprPtr namingOperands(const std::vector<TypedOperand>& args,
                         FunctionRef<ExprPtr()> resolve) const;
  std::string text(const Expr& expr) const;

  std::string_view step_;
  const QueryPlan::Draft& draft_;
};

}  // namespace kiln
