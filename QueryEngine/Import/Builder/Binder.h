#pragma once

#include <functional>

#include "QueryEngine/Import/Builder/Coercion.h"
#include "QueryEngine/Import/Builder/Syntax.h"

namespace kiln {

/// Resolves the names and types in one step of a plan, among the outputs that `draft` has.
class Binder {
 public:
  Binder(std::string_view step, const QueryPlan::Draft& draft) : step_(step), draft_(draft) {}

  /// Each stands for such an expression; without it, one is an error.
  std::function<ExprPtr(const Expression&)> onAggregate;
  std::function<ExprPtr(const Expression&)> onGrouping;
  std::function<ExprPtr(const Expression&)> onWindow;

  ExprPtr value(const Expression& expression) const { return operand(expression).expr; }
  ExprPtr condition(const Expression& expression) const;
  /// The aggregate, without its column, and its type.
  std::pair<Aggregate::Function, Type> aggregate(const Expression& expression) const;

  /// A window with this one function, which lacks its column, and the type of that.
  std::pair<Window, Type> window(const Expression& expression) const;
  std::vector<ExprPtr> values(const std::vector<Expression>& expressions) const;
  std::vector<Sort::Key> sortKeys(const std::vector<Expression>& keys) const;

  /// The name of the column that an expression yields, and what qualifies it.
  std::pair<std::string, std::string> nameOf(const Expression& expression, const Expr& bound) const;

  [[noreturn]] void fail(std::string_view problem) const;

 private:
  TypedOperand operand(const Expression& expression) const;
  std::vector<TypedOperand> operands(const Expression& call) const;
  TypedOperand lambda(const Expression& expression, const std::vector<Type>& types) const;
  ExprPtr findParameter(std::string_view name) const;
  size_t findOutput(std::string_view name) const;
  ExprPtr namingOperands(const std::vector<TypedOperand>& args,
                         FunctionRef<ExprPtr()> resolve) const;
  std::string text(const Expr& expr) const;

  std::string_view step_;
  const QueryPlan::Draft& draft_;
  std::vector<std::pair<std::string, ExprPtr>> parameters_;  ///< Of the lambdas around.
};

}  // namespace kiln
