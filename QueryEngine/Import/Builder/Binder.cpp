#include "QueryEngine/Import/Builder/Binder.h"

#include <ranges>

#include "QueryEngine/Import/Builder/Frames.h"
#include "QueryEngine/Import/Builder/Overloads.h"
#include "QueryEngine/Import/Builder/ResultTypes.h"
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
  Aggregate::Function function{.name = shape->function,
                               .args = shape->args,
                               .distinct = syntax.distinct,
                               .filter = syntax.filter ? condition(*syntax.filter) : nullptr};
  orderAggregate(function, sortKeys(syntax.order));
  return {std::move(function), shape->type};
}

std::pair<Window, Type> Binder::window(const Expression& expression) const {
  const Expression::Syntax& syntax = expression.syntax();
  const Expression::Over& over = *syntax.window;
  Binder inner = *this;
  inner.onWindow = nullptr;
  Window single{inner.values(over.partitionBy), inner.sortKeys(over.orderBy)};
  Window::Function& function = single.functions.emplace_back();
  Type type;
  if (syntax.kind == Expression::Syntax::Kind::Aggregate) {
    std::tie(function.call, type) = inner.aggregate(expression);
  } else {
    const std::vector<TypedOperand> args = inner.operands(expression);
    const ExprPtr shape =
        namingOperands(args, [&] { return resolveWindowFunction(syntax.name, args); });
    function.call = {.name = shape->function, .args = shape->args};
    type = shape->type;
  }
  function.ignoreNulls = syntax.ignoresNulls;
  if (!function.isAggregate() && !hasFact(function.call, Fact::UsesFrame))
    return {std::move(single), type};

  // The public enums have the same values as the plan's.
  const auto boundOf = [&](const FrameEdge& edge) -> Window::Bound {
    const bool isPeers = edge.kind == FrameEdge::Kind::Current && over.unit == FrameUnit::Groups;
    return {static_cast<Window::Bound::Kind>(edge.kind),
            isPeers ? Window::Unit::Range : static_cast<Window::Unit>(over.unit),
            edge.distance ? inner.value(*edge.distance) : nullptr};
  };
  function.frame = {boundOf(over.start), boundOf(over.end),
                    static_cast<Window::Exclusion>(over.exclude)};
  try {
    resolveFrame(single);
  } catch (const InputError& error) {
    fail(concat("in the window of ", syntax.name, ", ", error.what()));
  }
  return {std::move(single), type};
}

std::vector<ExprPtr> Binder::values(const std::vector<Expression>& expressions) const {
  std::vector<ExprPtr> bound;
  for (const Expression& each : expressions) bound.push_back(value(each));
  return bound;
}

std::vector<Sort::Key> Binder::sortKeys(const std::vector<Expression>& keys) const {
  std::vector<Sort::Key> bound;
  for (const Expression& key : keys)
    bound.push_back({value(key), key.syntax().descending, key.syntax().nullsFirst});
  return bound;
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
  if (syntax.kind == Kind::Column) {
    if (ExprPtr parameter = findParameter(syntax.name)) return {parameter, false, syntax.name};
    const Plan::Output& output = plan.outputs[findOutput(syntax.name)];
    return {plan.ref(output.column), false, output.name};
  }
  if (syntax.kind == Kind::Lambda) fail("a lambda cannot stand here");
  if (syntax.window) {
    if (!onWindow) fail(concat("the window function ", syntax.name, " cannot stand here"));
    return {onWindow(expression)};
  }
  if (syntax.kind == Kind::WindowFunction) fail(concat(syntax.name, " needs over()"));
  if (syntax.kind == Kind::Grouping) {
    if (!onGrouping) fail("grouping() cannot stand here");
    return {onGrouping(expression)};
  }
  if (syntax.kind == Kind::Aggregate) {
    if (!onAggregate) fail(concat("the aggregate ", syntax.name, " cannot stand here"));
    return {onAggregate(expression)};
  }
  const std::vector<TypedOperand> args = operands(expression);
  if (syntax.kind == Kind::Cast) return {castTo(args[0].expr, syntax.types[0])};
  return {namingOperands(args, [&] {
    if (syntax.kind == Kind::DeclaredCall)
      return resolveDeclaredCall(syntax.name, args, syntax.types[0]);
    return syntax.kind == Kind::Call ? resolveCall(syntax.name, args)
                                     : resolveTypedCall(syntax.name, args, syntax.types);
  })};
}

std::vector<TypedOperand> Binder::operands(const Expression& call) const {
  std::vector<TypedOperand> args;
  for (const Expression& arg : call.syntax().args) {
    const Expression::Syntax& syntax = arg.syntax();
    args.push_back(syntax.kind == Expression::Syntax::Kind::Lambda
                       ? lambda(arg, lambdaParameters(call.syntax().name, args))
                       : operand(arg));
    if (syntax.alias) args.back().name = *syntax.alias;
  }
  return args;
}

TypedOperand Binder::lambda(const Expression& expression, const std::vector<Type>& types) const {
  const std::vector<Expression>& given = expression.syntax().args;
  if (types.empty()) fail("a lambda cannot stand here");
  if (given.size() < 2 || given.size() > types.size() + 1)
    fail(concat("this lambda takes 1 to ", types.size(), " parameters"));
  Binder inner = *this;
  std::vector<ExprPtr> parts;
  while (parts.size() + 1 < given.size()) {
    const ExprPtr parameter =
        call(concat('@', inner.parameters_.size() + 1), types[parts.size()], {});
    inner.parameters_.emplace_back(given[parts.size()].syntax().name, parameter);
    parts.push_back(parameter);
  }
  inner.onWindow = nullptr;
  parts.push_back(inner.value(given.back()));
  return {call(std::string(kLambdaFunction), parts.back()->type, parts)};
}

ExprPtr Binder::findParameter(std::string_view name) const {
  for (const auto& [own, parameter] : std::views::reverse(parameters_)) {
    if (own == name) return parameter;
  }
  return nullptr;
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
