#include "QueryEngine/Plan/Expr.h"

#include <algorithm>
#include <bit>
#include <cctype>

#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/HostValues.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

std::string_view infixSpelling(std::string_view function) {
  if (function == "and") return "AND";
  if (function == "or") return "OR";
  if (function == "~~") return "LIKE";
  if (function == "!~~") return "NOT LIKE";
  return std::ispunct(static_cast<unsigned char>(function.front())) != 0 ? function : "";
}

}  // namespace

ExprPtr columnRef(ColumnId column, Type type) {
  return std::make_shared<Expr>(
      Expr{.kind = Expr::Kind::Column, .type = std::move(type), .column = column});
}

ExprPtr literal(Scalar value, Type type) {
  return std::make_shared<Expr>(
      Expr{.kind = Expr::Kind::Literal, .type = std::move(type), .value = std::move(value)});
}

ExprPtr call(std::string function, Type type, std::vector<ExprPtr> args) {
  return std::make_shared<Expr>(Expr{.kind = Expr::Kind::Call,
                                     .type = std::move(type),
                                     .function = std::move(function),
                                     .args = std::move(args)});
}

bool sameScalar(const Scalar& a, const Scalar& b) {
  const auto* x = std::get_if<double>(&a);
  const auto* y = std::get_if<double>(&b);
  if (x == nullptr || y == nullptr) return a == b;
  return std::bit_cast<uint64_t>(*x) == std::bit_cast<uint64_t>(*y);
}

ExprPtr bigint(Int128 value) { return literal(value, TypeId::Int64); }

ExprPtr castIfNeeded(const ExprPtr& value, const Type& type) {
  return value->type == type ? value : call("cast", type, {value});
}

bool sameExpr(const Expr& a, const Expr& b) {
  if (&a == &b) return true;
  return a.kind == b.kind && a.type == b.type && a.column == b.column &&
         sameScalar(a.value, b.value) && a.function == b.function &&
         std::equal(a.args.begin(), a.args.end(), b.args.begin(), b.args.end(),
                    [](const ExprPtr& x, const ExprPtr& y) { return sameExpr(*x, *y); });
}

void forEachColumn(const Expr& expr, FunctionRef<void(ColumnId)> visit) {
  if (expr.isColumn()) visit(expr.column);
  for (const ExprPtr& arg : expr.args) forEachColumn(*arg, visit);
}

ExprPtr rewrite(const ExprPtr& expr, FunctionRef<ExprPtr(const ExprPtr&)> replacement) {
  if (ExprPtr replaced = replacement(expr)) return replaced;
  std::vector<ExprPtr> args;
  args.reserve(expr->args.size());
  for (const ExprPtr& arg : expr->args) args.push_back(rewrite(arg, replacement));
  return args == expr->args ? expr : call(expr->function, expr->type, std::move(args));
}

ExprPtr substitute(const ExprPtr& expr, FunctionRef<ExprPtr(ColumnId)> replacement) {
  return rewrite(expr, [&](const ExprPtr& part) {
    return part->isColumn() ? replacement(part->column) : nullptr;
  });
}

bool contains(const Expr& expr, FunctionRef<bool(const Expr&)> test) {
  return test(expr) ||
         std::ranges::any_of(expr.args, [&](const ExprPtr& arg) { return contains(*arg, test); });
}

void splitConjunction(const ExprPtr& expr, std::vector<ExprPtr>& conjuncts) {
  if (!expr->isCall("and")) {
    conjuncts.push_back(expr);
    return;
  }
  for (const ExprPtr& arg : expr->args) splitConjunction(arg, conjuncts);
}

std::string toString(const Expr& expr, FunctionRef<std::string(ColumnId)> columnName) {
  if (expr.isColumn()) return columnName(expr.column);
  if (expr.isLiteral()) {
    const bool bare = isNull(expr.value) || expr.type.isNumeric() || expr.type == TypeId::Boolean ||
                      expr.type.isNested();
    const std::string text = toString(expr.value, expr.type);
    return bare ? text : concat('\'', text, '\'');
  }
  if (expr.function.starts_with('$') || expr.isLambdaParameter()) return expr.function;
  const auto plain = [&](const ExprPtr& arg) { return toString(*arg, columnName); };
  if (expr.isCall(kWindowFunction)) return spellWindow(expr, plain);
  if (expr.isCall(kEffectFunction)) return plain(expr.args.at(0));
  const auto isInfix = [](const Expr& e) {
    return e.args.size() >= 2 && !infixSpelling(e.function).empty();
  };
  const auto operand = [&](const ExprPtr& arg) {
    return isInfix(*arg) ? concat('(', plain(arg), ')') : plain(arg);
  };
  if (expr.isCall("cast")) return concat(operand(expr.args.at(0)), "::", expr.type.name());
  if (isInfix(expr))
    return join(expr.args, concat(' ', infixSpelling(expr.function), ' '), operand);
  return concat(expr.function, '(', join(expr.args, ", ", plain), ')');
}

}  // namespace kiln
