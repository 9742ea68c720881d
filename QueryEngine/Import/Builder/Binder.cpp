#include "QueryEngine/Import/Builder/Binder.h"

#include <ranges>

#include "QueryEngine/Import/Builder/Overloads.h"
#include "Shared/Text.h"

namespace kiln {

ExprPtr Binder::condition(const Expression& expression) const {
  const TypedOperand bound = operand(expression);
  if (!castsImplicitly(bound, TypeId::Boolean)) {
    fail(concat("the condition ", text(*bound.expr), " is ", bound.type().name(), ", not BOOLEAN"));
  }
  return castTo(bound.expr, TypeId::Boolean);
}

std::pair<Aggregate::Function, Type> Binder::aggregate(const Expression& expression) const {
  const Expression::Syntax& syntax = expression.syntax();
  const std::vector<TypedOperand> args = operands(expression);
  const ExprPtr shape = namingOperands(args, [&] {
    return syntax.types.empty() ? resolveAggregate(syntax.name, args)
                                : resolveTypedCall(syntax.name, args, syntax.types);
  });
  if (syntax.distinct && args.empty()) fail("a distinct count needs an argument");
  return {{.name = shape->function,
           .args = shape->args,
           .distinct = syntax.distinct,
           .filter = syntax.filter ? condition(*syntax.filter) : nullptr},
          shape->type};
}

std::pair<std::string, std::string> Binder::nameOf(const Expression& expression,
                                                   const Expr& bound) const {
  const Expression::Syntax& syntax = expression.syntax();
  if (syntax.alias) return {*syntax.alias, ""};
  if (syntax.kind != Expression::Syntax::Kind::Column) return {text(bound), ""};
  const size_t output = findOutput(syntax.name);
  return {draft_.document.plan.outputs[output].name, draft_.qualifiers[output]};
}

void Binder::fail(std::string_view problem) const {
  throw InputError(concat(step_, ": ", problem));
}

TypedOperand Binder::operand(const Expression& expression) const {
  using Kind = Expression::Syntax::Kind;
  const Expression::Syntax& syntax = expression.syntax();
  const Plan& plan = draft_.document.plan;
  if (syntax.kind == Kind::Value) return {syntax.value, syntax.adapts};
  if (syntax.kind == Kind::Column) return {plan.ref(plan.outputs[findOutput(syntax.name)].column)};
  if (syntax.kind == Kind::Aggregate) {
    if (!onAggregate) fail(concat("the aggregate ", syntax.name, " cannot stand here"));
    return {onAggregate(expression)};
  }
  const std::vector<TypedOperand> args = operands(expression);
  if (syntax.kind == Kind::Cast) return {castTo(args[0].expr, syntax.types[0])};
  return {namingOperands(args, [&] {
    return syntax.kind == Kind::Call ? resolveCall(syntax.name, args)
                                     : resolveTypedCall(syntax.name, args, syntax.types);
  })};
}

std::vector<TypedOperand> Binder::operands(const Expression& call) const {
  std::vector<TypedOperand> args;
  for (const Expression& arg : call.syntax().args) args.push_back(operand(arg));
  return args;
}

size_t Binder::findOutput(std::string_view name) const {
  const std::vector<Plan::Output>& outputs = draft_.document.plan.outputs;
  const auto fullName = [&](size_t i) {
    return concat(draft_.qualifiers[i], draft_.qualifiers[i].empty() ? "" : ".", outputs[i].name);
  };
  const auto all = std::views::iota(size_t{0}, outputs.size());
  std::vector<size_t> found;
  for (const size_t i : all) {
    if (name.ends_with(outputs[i].name) && (name == outputs[i].name || name == fullName(i))) {
      found.push_back(i);
    }
  }
  if (found.empty())
    fail(concat("there is no column \"", name, "\" among ", join(all, ", ", fullName)));
  if (found.size() > 1) fail(concat('"', name, "\" could be ", join(found, " or ", fullName)));
  return found[0];
}

ExprPtr Binder::namingOperands(const std::vector<TypedOperand>& args,
                               FunctionRef<ExprPtr()> resolve) const {
  const auto explain = [&](const Error& error) {
    const auto argText = [&](const TypedOperand& arg) { return text(*arg.expr); };
    return concat(step_, ": ", error.what(), "; its arguments are (", join(args, ", ", argText),
                  ')');
  };
  try {
    return resolve();
  } catch (const InputError& error) {
    throw InputError(explain(error));
  } catch (const UnsupportedError& error) {
    throw UnsupportedError(explain(error));
  }
}

std::string Binder::text(const Expr& expr) const {
  return toString(expr, [&](ColumnId column) { return draft_.document.plan.columns[column].name; });
}

}  // namespace kiln
