#include "QueryEngine/Execution/ExprText.h"

#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "Shared/Text.h"

// NOLINTBEGIN(misc-no-recursion): expressions have a limited depth.

namespace kiln {
namespace {

class Speller {
 public:
  explicit Speller(const Plan& plan) : plan_(plan) {}

  std::string spell(const ExprPtr& expr) {
    // What is spelled here goes through `toString` as the name of a column.
    std::vector<std::string> texts;
    const ExprPtr rest = rewrite(expr, [&](const ExprPtr& part) -> ExprPtr {
      std::string text = part->isColumn() ? column(part->column) : special(*part);
      if (text.empty()) return nullptr;
      const bool isOperation = part->isCall("is_null") || part->isCall("is_not_null") ||
                               part->isCall("in") || part->isCall("not");
      texts.push_back(isOperation && part != expr ? concat('(', text, ')') : std::move(text));
      return columnRef(static_cast<ColumnId>(texts.size() - 1), part->type);
    });
    return toString(*rest, [&](ColumnId id) { return texts[id]; });
  }

 private:
  std::string list(std::span<const ExprPtr> args) {
    return join(args, ", ", [this](const ExprPtr& arg) { return spell(arg); });
  }

  std::string operand(const ExprPtr& expr) {
    const bool isOperator = !expr->args.empty() && std::isalpha(expr->function[0]) == 0;
    return isOperator ? concat('(', spell(expr), ')') : spell(expr);
  }

  /// Empty unless SQL has a syntax of its own for the call.
  std::string special(const Expr& call) {
    const std::span<const ExprPtr> args = call.args;
    if (call.isLambdaParameter()) return concat('x', call.function.substr(1));
    if (args.empty()) return "";
    if (call.isCall("retype") || call.isCall(kEffectFunction)) return operand(args[0]);
    if (call.isCall("is_null")) return operand(args[0]) + " IS NULL";
    if (call.isCall("is_not_null")) return operand(args[0]) + " IS NOT NULL";
    if (call.isCall("not")) return concat("NOT (", spell(args[0]), ')');
    if (call.isCall("in")) return concat(operand(args[0]), " IN (", list(args.subspan(1)), ')');
    if (call.isCall("list_value")) return concat('[', list(args), ']');
    if (call.isCall("try_cast"))
      return concat("TRY_CAST(", spell(args[0]), " AS ", call.type.name(), ')');
    if (call.isCall(kLambdaFunction))
      return concat("lambda ", list(args.first(args.size() - 1)), ": ", spell(args.back()));
    if (!call.isCall("case")) return "";
    std::string text = "CASE";
    for (size_t i = 0; i + 1 < args.size(); i += 2)
      text += concat(" WHEN ", spell(args[i]), " THEN ", spell(args[i + 1]));
    return concat(text, " ELSE ", spell(args.back()), " END");
  }

  std::string column(ColumnId id) {
    constexpr int kMostSpelledOut = 16;  // Each level of a plan may double the text.
    if (id >= plan_.columns.size() || plan_.columns[id].name.empty()) return "value";
    const std::string& name = plan_.columns[id].name;
    std::string text;
    const auto define = [&](ColumnId column, FunctionRef<std::string()> definition) {
      if (column == id && text.empty() && ++spelledOut_ <= kMostSpelledOut) text = definition();
    };
    const auto compute = [&](const auto& definitions) {
      for (const auto& each : definitions) {
        if (name == "expr") define(each.column, [&] { return operand(each.value); });
      }
    };
    forEachNode(plan_, [&](const Node& node) {
      if (const auto* computed = node.as<Compute>()) compute(computed->definitions);
      const auto* aggregate = node.as<Aggregate>();
      if (aggregate == nullptr) return;
      compute(aggregate->keys);
      for (const Aggregate::Function& function : aggregate->functions)
        define(function.column, [&] { return name == function.name ? aggregated(function) : ""; });
    });
    return text.empty() ? name : text;
  }

  std::string aggregated(const Aggregate::Function& function) {
    if (function.name == kCountRows) return "count(*)";
    return concat(function.name == "sum_no_overflow" ? "sum" : function.name,
                  function.distinct ? "(DISTINCT " : "(", list(withoutOrder(function.args)), ')');
  }

  const Plan& plan_;
  int spelledOut_ = 0;
};

}  // namespace

std::string textForUser(const Expr& expr, const Plan& plan) {
  return Speller(plan).spell(std::make_shared<Expr>(expr));
}

}  // namespace kiln

// NOLINTEND(misc-no-recursion)
