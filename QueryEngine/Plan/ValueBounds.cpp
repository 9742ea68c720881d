#include "QueryEngine/Plan/ValueBounds.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

bool mayCompare(const Expr& column, std::string_view comparison, const Expr& constant,
                FunctionRef<ValueBounds(ColumnId)> boundsOf) {
  if (!column.isColumn() || !constant.isLiteral() || column.type != constant.type) return true;
  const auto [min, max] = boundsOf(column.column);
  const Scalar& value = constant.value;
  if (isNull(min) || isNull(max) || value.index() != min.index() || max < min) return true;
  // A NaN lies above all other floats, and outside their bounds.
  const auto* real = std::get_if<double>(&value);
  if (real != nullptr && (std::isnan(*real) || comparison.starts_with('>'))) return true;
  if (comparison == "=") return min <= value && value <= max;
  if (comparison == "<") return min < value;
  if (comparison == "<=") return min <= value;
  if (comparison == ">") return max > value;
  return comparison != ">=" || max >= value;
}

}  // namespace

// NOLINTBEGIN(misc-no-recursion): expressions have a limited depth.
bool mayPass(const Expr& condition, FunctionRef<ValueBounds(ColumnId)> boundsOf) {
  const std::vector<ExprPtr>& args = condition.args;
  const auto part = [&](const ExprPtr& operand) { return mayPass(*operand, boundsOf); };
  if (condition.isCall("and")) return std::ranges::all_of(args, part);
  if (condition.isCall("or")) return std::ranges::any_of(args, part);
  if (condition.isColumn()) {
    return mayCompare(condition, "=", *literal(Int128{1}, TypeId::Boolean), boundsOf);
  }
  if (condition.isCall("in")) {
    return std::any_of(args.begin() + 1, args.end(), [&](const ExprPtr& candidate) {
      return mayCompare(*args[0], "=", *candidate, boundsOf);
    });
  }
  if (condition.kind != Expr::Kind::Call || args.size() != 2) return true;
  std::string mirrored = condition.function;
  if (mirrored[0] == '<' || mirrored[0] == '>') mirrored[0] = mirrored[0] == '<' ? '>' : '<';
  return mayCompare(*args[0], condition.function, *args[1], boundsOf) &&
         mayCompare(*args[1], mirrored, *args[0], boundsOf);
}
// NOLINTEND(misc-no-recursion)

}  // namespace kiln
