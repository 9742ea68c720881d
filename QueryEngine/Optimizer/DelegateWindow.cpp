#include <utility>

#include "QueryEngine/Optimizer/Delegate.h"
#include "QueryEngine/Optimizer/Expressions.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Spells a window function as a call of `kWindowFunction`.
class WindowSpeller {
 public:
  explicit WindowSpeller(const Window& window) : window_(window) {}

  /// Null if it cannot be spelled.
  ExprPtr spell(const Window::Function& function, const Type& type) {
    const Aggregate::Function& own = function.call;
    const auto args = withoutOrder(own.args);
    say(concat(quoteName(own.name == "sum_no_overflow" ? "sum" : own.name),
               own.distinct ? "(DISTINCT " : "("));
    list("", args);
    if (args.size() < own.args.size()) return nullptr;
    say(function.ignoreNulls ? " IGNORE NULLS)" : ")");
    if (own.filter) say(" FILTER (", own.filter, ")");
    say(" OVER (");
    list("PARTITION BY ", window_.partition);
    for (const Sort::Key& key : window_.order) {
      say(&key == window_.order.data() ? " ORDER BY " : ", ", key.value,
          concat(key.descending ? " DESC" : "", key.nullsFirst ? " NULLS FIRST" : " NULLS LAST"));
    }
    if (!frame(function.frame)) return nullptr;
    say(")");
    parts_.push_back(literal(text_, TypeId::Varchar));
    return call(std::string(kWindowFunction), type, parts_);
  }

 private:
  void say(std::string_view words, const ExprPtr& operand = nullptr, std::string_view after = "") {
    text_ += words;
    if (!operand) return;
    parts_.push_back(literal(std::exchange(text_, after), TypeId::Varchar));
    parts_.push_back(operand);
  }

  void list(std::string_view first, std::span<const ExprPtr> operands) {
    for (const ExprPtr& operand : operands) say(std::exchange(first, ", "), operand);
  }

  bool frame(const Window::Extent& extent) {
    using enum Window::Bound::Kind;
    constexpr const char* kUnits[] = {" ROWS", " RANGE", " GROUPS"};
    constexpr const char* kExclusions[] = {"NO OTHERS", "CURRENT ROW", "GROUP", "TIES"};
    const Window::Unit unit = (extent.start.kind == Unbounded ? extent.end : extent.start).unit;
    say(kUnits[static_cast<size_t>(unit)]);
    for (const Window::Bound* bound : {&extent.start, &extent.end}) {
      const bool isStart = bound == &extent.start;
      say(isStart ? " BETWEEN " : " AND ");
      if (bound->kind == Unbounded) {
        say(isStart ? "UNBOUNDED PRECEDING" : "UNBOUNDED FOLLOWING");
      } else if (bound->kind == Current) {
        say("CURRENT ROW");
      } else {
        const ExprPtr& value = bound->value;
        const bool isRange = unit == Window::Unit::Range;
        if (isRange &&
            !(optimizer::callsAny(*value, {"+", "-"}) && value->args.size() == 2 &&
              value->args[1]->isLiteral() && sameExpr(*value->args[0], *window_.order.at(0).value)))
          return false;
        say("", isRange ? value->args[1] : value,
            bound->kind == Preceding ? " PRECEDING" : " FOLLOWING");
      }
      if (bound->kind != Unbounded && bound->unit != unit) return false;
    }
    say(concat(" EXCLUDE ", kExclusions[static_cast<size_t>(extent.exclusion)]));
    return true;
  }

  const Window& window_;
  std::string text_;
  std::vector<ExprPtr> parts_;
};

}  // namespace

bool delegateWindow(Plan& plan, ColumnId first) {
  bool moved = false;
  forEachNode(plan, [&](Node& node) {
    const auto* window = node.as<Window>();
    if (window == nullptr || window->functions.at(0).call.column != first) return;
    Compute compute;
    for (const Window::Function& function : window->functions) {
      const Type& type = plan.columns[function.call.column].type;
      const ExprPtr spelled = WindowSpeller(*window).spell(function, type);
      const auto isOpaque = [](const Expr& part) { return part.type.id() == TypeId::Other; };
      if (!spelled || contains(*spelled, isOpaque) ||
          !contains(*spelled, [](const Expr& part) { return part.isColumn(); }))
        return;
      compute.definitions.push_back(
          {function.call.column, call(std::string(kDelegatedFunction), type, {spelled})});
    }
    node.op = std::move(compute);
    moved = true;
  });
  return moved;
}

}  // namespace kiln
