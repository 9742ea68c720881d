#include "QueryEngine/Optimizer/ErrorProver.h"

#include <cmath>
#include <limits>

#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Plan/PlanDocument.h"

namespace kiln::optimizer {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
constexpr double kMaxTableRows = 0x1p62;
/// Far more than the rounding errors of the doubles that hold magnitudes.
constexpr double kMargin = 1 + 1e-9;
/// Well inside the dates that a TIMESTAMP can hold.
constexpr double kMaxTimestampDays = 1e8;

double realValue(Int128 value, const Type& type) {
  return std::abs(static_cast<double>(value)) / static_cast<double>(powerOfTen(type.scale()));
}

double largest(const Range& range, const Type& type) {
  return std::max(realValue(range.min, type), realValue(range.max, type));
}

double largest(const Type& type) {
  return type.isIntegral() ? largest(type.range(), type) : kUnbounded;
}

bool isExact(const Type& type) { return type.isNumeric() && type.isIntegral(); }

/// Whether every value of this magnitude, of either sign, is one of `type`.
bool fits(double magnitude, const Type& type) {
  return isExact(type) && type.range().min < 0 &&
         magnitude * kMargin < realValue(type.range().max, type);
}

bool isSafeCast(const Type& from, const Type& to, double magnitude) {
  if (from == to || to == TypeId::Varchar) return true;
  if (to.isFloating()) return isExact(from) || from == TypeId::Float;
  if (from == TypeId::Date && to == TypeId::Timestamp) return magnitude < kMaxTimestampDays;
  if (from.isInteger() && to.isInteger() && to.range().contains(from.range())) return true;
  return (isExact(from) || from == TypeId::Boolean) && fits(magnitude + 1, to);
}

bool isSmallLiteral(const ExprPtr& expr) {
  const auto* value = std::get_if<Int128>(&expr->value);
  return value != nullptr && Type(TypeId::Int32).range().contains(*value);
}

/// Whether the function itself succeeds for all arguments.
bool isTotal(const Expr& expr) {
  if (callsAny(expr, {"substring", "substr"})) {
    return std::all_of(expr.args.begin() + 1, expr.args.end(), isSmallLiteral);
  }
  if (callsAny(expr, {"+", "-", "*", "/", "abs"})) return expr.type.isFloating();
  return hasFact(expr, Fact::NeverFails);
}

}  // namespace

ErrorProver::ErrorProver(const Plan& plan, Tables tables, bool widensDelimiters)
    : plan_(plan), magnitudes_(plan.columns.size(), kUnbounded) {
  forEachNode(plan, [&](const Node& node) {
    if (!widensDelimiters || !isDelimiter(node)) learn(node, tables);
  });
}

bool ErrorProver::canFail(const Expr& expr) const { return boundOf(expr).canFail; }

bool ErrorProver::canFail(const Node& node) const {
  bool fails = false;
  forEachExpr(node, [&](const ExprPtr& expr) { fails = fails || canFail(*expr); });
  if (const auto* aggregate = node.as<Aggregate>()) {
    for (const auto& function : aggregate->functions) fails = fails || canFail(function);
  }
  if (node.as<Window>()) return true;
  const auto* join = node.as<Join>();
  return fails || (join != nullptr && join->kind == JoinKind::Single);
}

bool ErrorProver::canFail(const Aggregate::Function& function) const {
  if (function.filter && canFail(*function.filter)) return true;
  if (std::ranges::any_of(function.args, [&](const ExprPtr& arg) { return canFail(*arg); })) {
    return true;
  }
  if (hasFact(function, Fact::Sums | Fact::Averages)) {
    const Expr& arg = *function.args[0];
    const double total = boundOf(arg).magnitude * kMaxTableRows;
    return !arg.type.isFloating() && !fits(total, Type::decimal(38, arg.type.scale()));
  }
  return !hasFact(function, Fact::NeverFails);
}

ErrorProver::Bound ErrorProver::boundOf(const Expr& expr) const {
  if (expr.isColumn()) return {magnitudeOf(expr.column), false};
  if (expr.isLiteral()) {
    const auto* integer = std::get_if<Int128>(&expr.value);
    return {integer != nullptr ? realValue(*integer, expr.type) : largest(expr.type), false};
  }
  if (expr.isCall(kLambdaFunction)) return boundOf(*expr.args.back());
  if (parameterIndex(expr) || expr.isLambdaParameter()) return {largest(expr.type), false};

  bool argsFail = false;
  bool argsExact = true;
  double sum = 0;
  double product = 1;
  for (const ExprPtr& arg : expr.args) {
    const Bound bound = boundOf(*arg);
    argsFail |= bound.canFail;
    argsExact &= isExact(arg->type);
    sum += bound.magnitude;
    product *= bound.magnitude;
  }

  const double limit = largest(expr.type);
  if (expr.isCall("try")) return {limit, false};
  if (expr.isCall("cast")) {
    return {argsExact && isExact(expr.type) ? std::min(sum + 1, limit) : limit,
            argsFail || !isSafeCast(expr.args[0]->type, expr.type, sum)};
  }
  if (argsExact && isExact(expr.type) && callsAny(expr, {"+", "-", "*", "//", "%", "abs"}) &&
      (expr.type.isInteger() || !expr.isCall("//"))) {
    const double magnitude = expr.isCall("*") ? product : sum;
    return {std::min(magnitude, limit), argsFail || !fits(magnitude, expr.type)};
  }
  const bool picksAnArgument = callsAny(expr, {"case", "coalesce"});
  return {picksAnArgument ? std::min(sum, limit) : limit, argsFail || !isTotal(expr)};
}

double ErrorProver::magnitudeOf(ColumnId column) const {
  const double limit = largest(plan_.columns[column].type);
  return column < magnitudes_.size() ? std::min(magnitudes_[column], limit) : limit;
}

double ErrorProver::magnitudeOf(const Aggregate::Function& function) const {
  if (function.args.size() != 1) return kUnbounded;
  const double arg = boundOf(*function.args[0]).magnitude;
  if (hasFact(function, Fact::Picks)) return arg;
  return hasFact(function, Fact::Sums) ? arg * kMaxTableRows : kUnbounded;
}

void ErrorProver::learn(const Node& node, Tables tables) {
  if (const auto* scan = node.as<Scan>()) {
    for (const auto& [field, id] : scan->columns) {
      const ColumnPtr column = tables[scan->table]->column(field);
      if (column->encoding().kind != Encoding::Kind::Integer) continue;
      magnitudes_[id] = largest(column->statistics().range, column->type());
    }
  } else if (const auto* shared = node.as<SharedScan>()) {
    for (const auto& [source, column] : shared->columns) magnitudes_[column] = magnitudes_[source];
  } else if (const auto* series = node.as<Series>()) {
    const Int128 last = series->start + Int128{series->step} * series->count;
    magnitudes_[series->column] = largest({series->start, last}, TypeId::Int64);
  } else if (const auto* compute = node.as<Compute>()) {
    for (const auto& [column, value] : compute->definitions) {
      magnitudes_[column] = boundOf(*value).magnitude;
    }
  } else if (const auto* aggregate = node.as<Aggregate>()) {
    for (const auto& key : aggregate->keys) magnitudes_[key.column] = boundOf(*key.value).magnitude;
    for (const auto& function : aggregate->functions) {
      magnitudes_[function.column] = magnitudeOf(function);
    }
  }
}

}  // namespace kiln::optimizer
