#include <algorithm>

#include "QueryEngine/Plan/Functions.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// Ascending.
using Columns = std::vector<ColumnId>;

Columns unite(Columns a, const Columns& b) {
  const auto added = a.insert(a.end(), b.begin(), b.end());
  std::inplace_merge(a.begin(), added, a.end());
  return a;
}

/// Whether a call of one of the forms that Expr.h lists has a number of arguments that suits it.
bool hasRightArity(const Expr& expr) {
  if (expr.isCall("cast")) return expr.args.size() == 1;
  if (expr.isCall(kLambdaFunction)) return expr.args.size() > 1;
  if (expr.isCall("case")) return expr.args.size() % 2 == 1;
  if (!hasFact(expr.function, Fact::Form)) return !expr.function.empty();
  return overloadsOf(expr.function)[0]->signature.takes(expr.args.size());
}

bool suitsType(const Scalar& value, const Type& type) {
  if (const auto* integer = std::get_if<Int128>(&value)) {
    return type.isIntegral() && type.range().contains(*integer);
  }
  if (std::holds_alternative<double>(value)) return type.isFloating();
  return isNull(value) || type.isString();
}

class Validator {
 public:
  explicit Validator(const Plan& plan) : plan_(plan), defined_(plan.columns.size()) {}

  void run() {
    for (const NodePtr& shared : plan_.shared) shared_.push_back(check(shared));
    const Columns available = check(plan_.root);
    place_ = "The plan's output";
    for (const Plan::Output& output : plan_.outputs) checkUse(output.column, available);
  }

 private:
  /// Returns the node's available columns.
  Columns check(const NodePtr& pointer) {
    if (!pointer) throw InputError("The plan has a missing node");
    const Node& node = *pointer;
    std::vector<Columns> inputs;
    inputs.reserve(node.inputs.size());
    for (const NodePtr& input : node.inputs) inputs.push_back(check(input));

    place_ = operatorName(node);
    checkInputCount(node);
    Columns available;
    forEachDefinition(node, [&](ColumnId column) {
      define(column);
      available.push_back(column);
    });
    std::ranges::sort(available);
    std::visit([&](const auto& op) { checkOperator(op, inputs); }, node.op);

    for (size_t i = 0; i < inputs.size(); ++i) {
      if (yieldsInput(node, i)) available = unite(std::move(available), inputs[i]);
    }
    for (const ColumnId column : node.output) checkUse(column, available);
    return available;
  }

  void checkInputCount(const Node& node) const {
    size_t expected = 1;
    if (node.as<Scan>() || node.as<SharedScan>() || node.as<Values>() || node.as<Series>() ||
        node.as<WorkingRows>()) {
      expected = 0;
    } else if (node.as<Join>() || node.as<AsofJoin>() || node.as<Recursion>()) {
      expected = 2;
    } else if (const auto* all = node.as<UnionAll>()) {
      expected = std::max<size_t>(all->sources.size(), 1);
    }
    if (node.inputs.size() != expected) {
      fail(concat("needs ", expected, " inputs, but has ", node.inputs.size()));
    }
  }

  using Inputs = std::vector<Columns>;

  void checkOperator(const Scan&, const Inputs&) const {}
  void checkOperator(const Limit&, const Inputs&) const {}
  void checkOperator(const WorkingRows&, const Inputs&) const {}

  void checkOperator(const SharedScan& scan, const Inputs&) const {
    if (scan.index >= shared_.size()) {
      fail(concat("reads shared node ", scan.index, ", which does not come before it"));
    }
    for (const SharedScan::Binding& binding : scan.columns) {
      checkUse(binding.source, shared_[scan.index]);
      checkHolds(binding.column, plan_.columns[binding.source].type);
    }
  }

  void checkOperator(const Values& values, const Inputs&) const {
    for (const auto& row : values.rows) {
      checkWidth(row.size(), values.columns.size());
      for (size_t i = 0; i < row.size(); ++i) checkHolds(values.columns[i], checkExpr(row[i], {}));
    }
  }

  void checkOperator(const Series& series, const Inputs&) const {
    checkHolds(series.column, TypeId::Int64);
  }

  void checkOperator(const Filter& filter, const Inputs& inputs) const {
    for (const ExprPtr& condition : filter.conditions) checkCondition(condition, inputs[0]);
  }

  void checkOperator(const Compute& compute, const Inputs& inputs) const {
    Columns available = inputs[0];
    for (const auto& [column, value] : compute.definitions) {
      checkHolds(column, checkExpr(value, available));
      available.insert(std::ranges::lower_bound(available, column), column);
    }
  }

  void checkOperator(const Aggregate& aggregate, const Inputs& inputs) const {
    for (const Aggregate::Key& key : aggregate.keys) {
      checkHolds(key.column, checkExpr(key.value, inputs[0]));
    }
    for (const Aggregate::Function& function : aggregate.functions) checkCall(function, inputs[0]);
  }

  void checkCall(const Aggregate::Function& function, const Columns& available) const {
    for (const ExprPtr& arg : function.args) checkExpr(arg, available);
    if (function.filter) checkCondition(function.filter, available);
  }

  void checkKeys(const std::vector<Join::Key>& keys, const Inputs& inputs) const {
    for (const Join::Key& key : keys) {
      const Type& probe = checkExpr(key.probe, inputs[0]);
      const Type& build = checkExpr(key.build, inputs[1]);
      if (probe != build) {
        fail(concat("has a key that compares ", text(*key.probe), " with ", text(*key.build)));
      }
    }
  }

  void checkOperator(const Join& join, const Inputs& inputs) const {
    checkKeys(join.keys, inputs);
    const Columns both = unite(inputs[0], inputs[1]);
    for (const ExprPtr& condition : join.conditions) checkCondition(condition, both);
    if (join.kind == JoinKind::Mark) checkHolds(join.mark, TypeId::Boolean);
    if (join.markCondition) {
      if (join.kind != JoinKind::Mark) fail("has a mark condition, but is not a Mark join");
      checkCondition(join.markCondition, both);
    }
  }

  void checkOperator(const Sort& sort, const Inputs& inputs) const {
    for (const Sort::Key& key : sort.keys) checkExpr(key.value, inputs[0]);
  }

  void checkOperator(const UnionAll& all, const Inputs& inputs) const {
    if (all.sources.empty()) fail("lists no sources for its input");
    for (size_t input = 0; input < inputs.size(); ++input) {
      const std::vector<ColumnId>& sources = all.sources[input];
      checkWidth(sources.size(), all.columns.size());
      for (size_t i = 0; i < sources.size(); ++i) {
        checkUse(sources[i], inputs[input]);
        checkHolds(all.columns[i], plan_.columns[sources[i]].type);
      }
    }
  }

  void checkOperator(const Unnest& unnest, const Inputs& inputs) const {
    for (const auto& [column, list] : unnest.lists) {
      const Type& type = checkExpr(list, inputs[0]);
      if (type.id() != TypeId::List && type.id() != TypeId::Array)
        fail(concat("has ", text(*list), ", which is no list"));
      checkHolds(column, type.element());
    }
  }

  void checkOperator(const Draw& draw, const Inputs&) const {
    for (const ColumnId column : draw.columns) checkHolds(column, TypeId::UInt64);
  }

  void checkOperator(const Recursion& recursion, const Inputs& inputs) const {
    if (recursion.values.size() != inputs.size()) fail("needs values for each of its inputs");
    for (size_t input = 0; input < inputs.size(); ++input) {
      const std::vector<ExprPtr>& values = recursion.values[input];
      checkWidth(values.size(), recursion.columns.size());
      for (size_t i = 0; i < values.size(); ++i)
        checkHolds(recursion.columns[i], checkExpr(values[i], inputs[input]));
    }
  }

  void checkOperator(const AsofJoin& join, const Inputs& inputs) const {
    checkKeys(join.keys, inputs);
    checkCondition(join.nearest, unite(inputs[0], inputs[1]));
    const Expr& nearest = *join.nearest;
    if (!nearest.isCall("<") && !nearest.isCall("<=") && !nearest.isCall(">") &&
        !nearest.isCall(">=")) {
      fail(concat("looks for the nearest by ", text(nearest), ", which is no inequality"));
    }
    checkKeys({{nearest.args[0], nearest.args[1]}}, inputs);
  }

  void checkOperator(const Window& window, const Inputs& inputs) const {
    for (const ExprPtr& key : window.partition) checkExpr(key, inputs[0]);
    for (const Sort::Key& key : window.order) checkExpr(key.value, inputs[0]);
    for (const Window::Function& function : window.functions) {
      checkCall(function.call, inputs[0]);
      checkBound(function.frame.start, window, inputs[0]);
      checkBound(function.frame.end, window, inputs[0]);
      if (!function.isAggregate()) checkSignature(function.call);
      if (function.ignoreNulls && function.isAggregate()) {
        fail(concat("has IGNORE NULLS on the aggregate ", function.call.name));
      }
    }
  }

  void checkBound(const Window::Bound& bound, const Window& window, const Columns& input) const {
    using enum Window::Bound::Kind;
    if (bound.kind == Unbounded || bound.kind == Current) {
      if (bound.value) fail("has a value for a frame's bound that takes none");
      return;
    }
    const Type& type = checkExpr(bound.value, input);
    const bool isRange = bound.unit == Window::Unit::Range;
    if (isRange && window.order.size() != 1) fail("needs exactly one order key for a RANGE bound");
    const Type expected = isRange ? window.order[0].value->type : Type(TypeId::Int64);
    if (type != expected) {
      fail(concat("has the bound ", text(*bound.value), ", which is not ", expected.name()));
    }
  }

  /// Of a window function that is no aggregate.
  void checkSignature(const Aggregate::Function& function) const {
    const std::string& name = function.name;
    const Type& result = plan_.columns[function.column].type;
    const std::vector<Type> types = typesOf(function.args);
    const bool defaultSuits = types.size() < 3 || types[2] == result;
    if (findOverload(FunctionKind::Window, name, types, result) == nullptr || !defaultSuits) {
      fail(concat("has no ", name, '(', join(types, ", ", [](const Type& t) { return t.name(); }),
                  ") that gives ", result.name()));
    }
    if (function.distinct || function.filter) fail(concat("has DISTINCT or FILTER on ", name));
  }

  const Type& checkExpr(const ExprPtr& expr, const Columns& available) const {
    if (!expr) fail("has a missing expression");
    for (const ExprPtr& arg : expr->args) checkExpr(arg, available);
    if (expr->isColumn()) {
      checkUse(expr->column, available);
      checkHolds(expr->column, expr->type);
    } else if (expr->isLiteral()) {
      if (!suitsType(expr->value, expr->type)) {
        fail(concat("has a literal that is no value of its type ", expr->type.name()));
      }
    } else if (!hasRightArity(*expr)) {
      fail(concat("calls \"", expr->function, "\" with ", expr->args.size(), " arguments"));
    } else if (hasFact(expr->function, Fact::Compares) &&
               expr->args[0]->type != expr->args[1]->type) {
      fail(concat("compares ", text(*expr->args[0]), " with ", text(*expr->args[1])));
    }
    return expr->type;
  }

  void checkCondition(const ExprPtr& expr, const Columns& available) const {
    if (checkExpr(expr, available) != TypeId::Boolean) {
      fail(concat("has the condition ", text(*expr), ", which is not BOOLEAN"));
    }
  }

  void define(ColumnId column) {
    checkExists(column);
    if (defined_[column]) fail(concat("defines ", name(column), " a second time"));
    defined_[column] = true;
  }

  void checkExists(ColumnId column) const {
    if (column >= defined_.size()) fail(concat("names column #", column, ", which the plan lacks"));
  }

  void checkUse(ColumnId column, const Columns& available) const {
    checkExists(column);
    if (!std::ranges::binary_search(available, column)) {
      fail(concat("uses ", name(column), ", which is not available to it"));
    }
  }

  void checkHolds(ColumnId column, const Type& type) const {
    const Type& declared = plan_.columns[column].type;
    if (declared != type) {
      fail(concat("takes ", name(column), " for ", type.name(), ", but it is ", declared.name()));
    }
  }

  void checkWidth(size_t actual, size_t expected) const {
    if (actual != expected) fail(concat("has ", actual, " values for ", expected, " columns"));
  }

  std::string name(ColumnId column) const {
    return concat("column \"", plan_.columns[column].name, "\" (#", column, ')');
  }

  std::string text(const Expr& expr) const {
    const auto columnName = [&](ColumnId column) { return plan_.columns[column].name; };
    return concat(toString(expr, columnName), " (", expr.type.name(), ')');
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw InputError(concat(place_, ' ', problem));
  }

  const Plan& plan_;
  std::vector<bool> defined_;
  std::vector<Columns> shared_;
  std::string_view place_;
};

}  // namespace

void validate(const Plan& plan) { Validator(plan).run(); }

}  // namespace kiln
