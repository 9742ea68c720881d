
#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

/// The type that an argument of one of Expr.h's forms must have, if the form says.
std::optional<Type> argumentType(const Expr& form, size_t position) {
  if (hasFact(form.function, Fact::OneType)) return form.args[0]->type;
  if (form.isCall("and") || form.isCall("or") || form.isCall("not")) return TypeId::Boolean;
  if (!form.isCall("case")) return std::nullopt;
  return position % 2 == 0 && position + 1 < form.args.size() ? TypeId::Boolean : form.type;
}

class DocumentCheck {
 public:
  explicit DocumentCheck(const PlanDocument& document)
      : plan_(document.plan), tables_(document.tables) {}

  void run() {
    for (const NodePtr& shared : plan_.shared) checkSize(shared, 1);
    checkSize(plan_.root, 1);
    validate(plan_);
    if (plan_.outputs.empty()) throw InputError("The plan has no output column");
    forEachNode(plan_, [&](const Node& node) {
      place_ = operatorName(node);
      forEachExpr(node, [&](const ExprPtr& expr) { checkCalls(*expr, 1); });
      std::visit([&](const auto& op) { checkOperator(op); }, node.op);
    });
  }

 private:
  void checkSize(const NodePtr& node, size_t depth) {
    if (!node) return;
    const auto limit = [](size_t count, size_t most, std::string_view what) {
      if (count > most) throw InputError(concat("The plan has more than ", most, ' ', what));
    };
    limit(depth, kMaxPlanDepth, "levels of operators");
    limit(++operators_, kMaxPlanOperators, "operators");
    if (node->as<Join>() != nullptr) limit(++joins_, kMaxPlanJoins, "joins");
    for (const NodePtr& input : node->inputs) checkSize(input, depth + 1);
  }

  void checkCalls(const Expr& expr, size_t depth) const {
    if (depth > kMaxPlanDepth) fail(concat("has an expression of over ", kMaxPlanDepth, " levels"));
    if (expr.isLiteral() && expr.type.id() == TypeId::Enum && !isNull(expr.value) &&
        expr.type.labels().empty()) {
      fail("has a literal of an ENUM without labels");
    }
    if (expr.function.starts_with('$') &&
        (!parameterIndex(expr) || expr.type.id() == TypeId::Other)) {
      fail(concat("has the malformed parameter ", expr.function));
    }
    if (hasFact(expr.function, Fact::Form | Fact::OneType) &&
        naturalType(expr.function, expr.args, expr.type) != expr.type) {
      fail(concat("takes the result of \"", expr.function, "\" for ", expr.type.name()));
    }
    for (size_t i = 0; i < expr.args.size(); ++i) {
      checkCalls(*expr.args[i], depth + 1);
      const std::optional<Type> expected = argumentType(expr, i);
      if (expected && *expected != expr.args[i]->type) {
        fail(concat("passes \"", expr.function, "\" a ", expr.args[i]->type.name(),
                    " where it needs a ", expected->name()));
      }
    }
  }

  void checkOperator(const auto& /*other*/) const {}

  void checkOperator(const Scan& scan) const {
    if (scan.table >= tables_.size())
      fail(concat("reads table ", scan.table, ", which is not listed"));
    const TableSchema& table = tables_[scan.table];
    for (const auto& [field, column] : scan.columns) {
      if (field >= table.fields.size()) {
        fail(concat("reads field ", field, ", which table \"", table.name, "\" lacks"));
      }
      if (table.fields[field].type != plan_.columns[column].type) {
        fail(concat("takes column \"", table.fields[field].name, "\" of table \"", table.name,
                    "\" for ", plan_.columns[column].type.name(), ", but it is ",
                    table.fields[field].type.name()));
      }
    }
  }

  void checkOperator(const Series& series) const {
    constexpr uint64_t kMostRows = uint64_t{1} << 62;
    if (series.count == 0) return;
    if (series.count > kMostRows ||
        !Type(TypeId::Int64)
             .range()
             .contains(series.start + Int128{series.step} * (series.count - 1))) {
      fail(concat("of column \"", plan_.columns[series.column].name, "\" passes BIGINT's range"));
    }
  }

  void checkOperator(const Aggregate& aggregate) const {
    for (const Aggregate::Function& function : aggregate.functions) checkResult(function);
  }

  void checkOperator(const Window& window) const {
    for (const Window::Function& function : window.functions) checkResult(function.call);
  }

  void checkResult(const Aggregate::Function& function) const {
    const Field& column = plan_.columns[function.column];
    if (naturalType(function.name, function.args, column.type) == column.type) return;
    fail(concat("takes column \"", column.name, "\" for ", column.type.name(), ", which ",
                function.name, " does not give"));
  }

  [[noreturn]] void fail(const std::string& problem) const {
    throw InputError(concat(place_, ' ', problem));
  }

  const Plan& plan_;
  const std::vector<TableSchema>& tables_;
  size_t operators_ = 0;
  size_t joins_ = 0;
  std::string_view place_;
};

}  // namespace

void PlanDocument::check() const {
  DocumentCheck(*this).run();
  parameters();
}

}  // namespace kiln
