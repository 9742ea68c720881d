#include <array>
#include <ranges>
#include <utility>

#include "QueryEngine/Optimizer/ErrorProver.h"
#include "QueryEngine/Optimizer/Passes.h"
#include "QueryEngine/Optimizer/Region.h"

namespace kiln::optimizer {
namespace {

/// What the nodes above ask of a node's rows.
struct Demands {
  Conditions conditions;  ///< Yet to be placed. None can fail.
  ColumnSet rejected;     ///< A row with a NULL in one of these is dropped further up.
};

void narrowOuterJoin(Node& node, const ColumnSet& rejected) {
  using enum JoinKind;
  Join& join = *node.as<Join>();
  const auto rejects = [&](size_t i) { return rejected.intersects(columnsOf(*node.inputs[i])); };
  if (join.kind == Full) {
    if (!rejects(0) && rejects(1)) swapSides(node);
    if (rejects(0)) join.kind = Left;
  }
  if (join.kind == Left && rejects(1)) join.kind = Inner;
}

/// Turns a Mark join into a Semi or an Anti join in place of a condition that fixes its mark, and
/// returns the mark's value.
ExprPtr resolveMark(Join& join, Conditions& conditions) {
  if (join.kind != JoinKind::Mark) return nullptr;
  const auto isMark = [&](const ExprPtr& e) { return e->isColumn() && e->column == join.mark; };
  const auto isNotMark = [&](const ExprPtr& e) { return e->isCall("not") && isMark(e->args[0]); };
  if (std::erase_if(conditions, isMark) != 0) {
    join.kind = JoinKind::Semi;
    if (const ExprPtr test = std::exchange(join.markCondition, nullptr)) {
      splitConjunction(test, join.conditions);
    }
    return booleanLiteral(true);
  }
  if (join.markCondition || std::erase_if(conditions, isNotMark) == 0) return nullptr;
  join.kind = JoinKind::Anti;
  return booleanLiteral(false);
}

class FilterPusher {
 public:
  FilterPusher(const Plan& plan, Tables tables) : plan_(plan), errors_(plan, tables) {}

  void push(NodePtr& slot, Demands demands) {
    for (const ExprPtr& condition : demands.conditions) {
      demands.rejected.add(rejectedColumns(*condition));
    }
    if (slot->as<Filter>()) {
      throughFilter(slot, std::move(demands));
    } else if (slot->as<Compute>()) {
      throughCompute(slot, std::move(demands));
    } else if (slot->as<Join>()) {
      throughJoin(slot, std::move(demands));
    } else if (slot->as<Aggregate>() && !isDelimiter(*slot)) {
      throughAggregate(slot, demands.conditions);
    } else if (slot->as<UnionAll>()) {
      throughUnion(*slot, demands.conditions);
    } else if (slot->as<Window>()) {
      throughWindow(slot, demands.conditions);
    } else if (slot->as<AsofJoin>() || slot->as<Unnest>() || slot->as<Draw>()) {
      const ColumnSet probe = columnsOf(*slot->inputs[0]);
      if (slot->as<AsofJoin>()) push(slot->inputs[1], {});
      throughUnary(slot, demands.conditions, {}, [&](const ExprPtr& condition) {
        return probe.covers(*condition) ? condition : nullptr;
      });
    } else if (slot->as<Sort>() && !slot->as<Sort>()->limit) {
      push(slot->inputs[0], std::move(demands));
    } else {
      for (NodePtr& input : slot->inputs) push(input, {});
      slot = filtered(std::move(slot), demands.conditions);
    }
  }

 private:
  /// Moves the conjuncts that cannot fail to `movable`, and returns the others in their order.
  Conditions takeMovable(const Conditions& conditions, Conditions& movable) const {
    Conditions conjuncts;
    for (const ExprPtr& condition : conditions) splitConjunction(condition, conjuncts);
    Conditions fixed;
    for (const ExprPtr& conjunct : conjuncts) {
      if (errors_.canFail(*conjunct)) {
        fixed.push_back(conjunct);
      } else {
        splitAndFactor(conjunct, movable);
      }
    }
    return fixed;
  }

  void throughFilter(NodePtr& slot, Demands demands) {
    const Conditions fixed = takeMovable(slot->as<Filter>()->conditions, demands.conditions);
    for (const ExprPtr& condition : fixed) demands.rejected.add(rejectedColumns(*condition));
    slot = std::move(slot->inputs[0]);
    push(slot, std::move(demands));
    slot = filtered(std::move(slot), fixed);
  }

  /// Sends each condition below the node as `translate` rewrites it, unless that returns null.
  void throughUnary(NodePtr& slot, const Conditions& conditions, ColumnSet rejected,
                    FunctionRef<ExprPtr(const ExprPtr&)> translate) {
    Demands below{.rejected = std::move(rejected)};
    Conditions above;
    for (const ExprPtr& condition : conditions) {
      const ExprPtr translated = translate(condition);
      if (translated && !errors_.canFail(*translated)) {
        splitAndFactor(translated, below.conditions);
      } else {
        above.push_back(condition);
      }
    }
    push(slot->inputs[0], std::move(below));
    slot = filtered(std::move(slot), above);
  }

  void throughCompute(NodePtr& slot, Demands demands) {
    const Compute& compute = *slot->as<Compute>();
    for (const auto& [column, value] : std::views::reverse(compute.definitions)) {
      if (demands.rejected.contains(column)) demands.rejected.add(strictColumns(*value));
    }
    throughUnary(slot, demands.conditions, std::move(demands.rejected),
                 [&](const ExprPtr& condition) { return inlineDefinitions(condition, compute); });
  }

  void throughAggregate(NodePtr& slot, const Conditions& conditions) {
    const std::vector<Aggregate::Key>& keys = slot->as<Aggregate>()->keys;
    ColumnSet usable;
    for (const Aggregate::Key& key : keys) {
      if (key.value->type.equalMeansSame()) usable.add(key.column);
    }
    throughUnary(slot, conditions, {}, [&](const ExprPtr& condition) -> ExprPtr {
      // With no keys there is a row even for an empty input.
      if (keys.empty() || !usable.covers(*condition)) return nullptr;
      return substitute(condition, [&](ColumnId column) {
        return std::ranges::find(keys, column, &Aggregate::Key::column)->value;
      });
    });
  }

  /// Only whole partitions can be dropped beforehand.
  void throughWindow(NodePtr& slot, const Conditions& conditions) {
    ColumnSet usable;
    for (const ExprPtr& key : slot->as<Window>()->partition) {
      if (key->isColumn() && key->type.equalMeansSame()) usable.add(key->column);
    }
    throughUnary(slot, conditions, {}, [&](const ExprPtr& condition) {
      return usable.covers(*condition) ? condition : nullptr;
    });
  }

  void throughUnion(Node& node, const Conditions& conditions) {
    const UnionAll& all = *node.as<UnionAll>();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Demands below;
      for (const ExprPtr& condition : conditions) {
        below.conditions.push_back(substitute(condition, [&](ColumnId column) {
          const auto position = std::ranges::find(all.columns, column) - all.columns.begin();
          return plan_.ref(all.sources[i][position]);
        }));
      }
      push(node.inputs[i], std::move(below));
    }
  }

  void throughJoin(NodePtr& slot, Demands demands) {
    Join& join = *slot->as<Join>();
    narrowOuterJoin(*slot, demands.rejected);
    const ExprPtr mark = resolveMark(join, demands.conditions);
    const Conditions above = distribute(*slot, std::move(demands));
    if (mark) slot = computed(std::move(slot), {{join.mark, mark}});
    slot = filtered(std::move(slot), above);
  }

  /// Shares out the demands and the join's own conditions. Returns those that must stay above.
  Conditions distribute(Node& node, Demands demands) {
    Join& join = *node.as<Join>();
    const std::array columns{columnsOf(*node.inputs[0]), columnsOf(*node.inputs[1])};
    std::array<Demands, 2> below;
    Conditions own;
    Conditions above;
    const Conditions fixed = takeMovable(std::exchange(join.conditions, {}), own);
    for (const ExprPtr& condition : demands.conditions) {
      if (join.kind == JoinKind::Inner) {
        own.push_back(condition);
      } else if (join.kind != JoinKind::Full && columns[0].covers(*condition)) {
        below[0].conditions.push_back(condition);
      } else {
        above.push_back(condition);
      }
    }

    for (const ExprPtr& condition : own) {
      if (ignoresUnmatched(join.kind, 0) && columns[0].covers(*condition)) {
        below[0].conditions.push_back(condition);
      } else if (ignoresUnmatched(join.kind, 1) && columns[1].covers(*condition)) {
        below[1].conditions.push_back(condition);
      } else {
        addToJoin(join, condition, asKey(*condition, columns[0], columns[1]));
      }
    }
    for (const ExprPtr& condition : fixed) {
      // A key is evaluated for every row of its side. With no other key and nothing to guard it,
      // so is a condition.
      const bool seesAllRows = join.keys.empty() && join.conditions.empty();
      addToJoin(join, condition,
                seesAllRows ? asKey(*condition, columns[0], columns[1]) : std::nullopt);
    }

    for (size_t i = 0; i < 2; ++i) {
      if (yieldsInput(node, i) && !padsInput(join.kind, i)) below[i].rejected = demands.rejected;
      if (ignoresUnmatched(join.kind, i)) below[i].rejected.add(rejectedColumns(join));
      push(node.inputs[i], std::move(below[i]));
    }
    return above;
  }

  static void addToJoin(Join& join, const ExprPtr& condition, const std::optional<Join::Key>& key) {
    if (key) {
      join.keys.push_back(*key);
    } else {
      join.conditions.push_back(condition);
    }
  }

  const Plan& plan_;
  ErrorProver errors_;
};

/// Only a whole table's filter is worth the second evaluation, so this goes to the relations.
void addImplied(NodePtr& slot, const ExprPtr& condition) {
  const auto* join = slot->as<Join>();
  if (join != nullptr && join->kind == JoinKind::Inner) {
    for (NodePtr& input : slot->inputs) addImplied(input, condition);
  } else if (const ExprPtr implied = impliedOn(condition, columnsOf(*slot))) {
    slot = filtered(std::move(slot), {implied});
  }
}

}  // namespace

void pushDownFilters(Plan& plan, Tables tables) {
  FilterPusher pusher(plan, tables);
  forEachTree(plan, [&](NodePtr& tree) { pusher.push(tree, {}); });
}

void addImpliedFilters(Plan& plan, Tables tables) {
  const ErrorProver errors(plan, tables);
  rewriteBottomUp(plan, [&](NodePtr& node) {
    const auto* join = node->as<Join>();
    if (join == nullptr) return;
    for (const ExprPtr& condition : join->conditions) {
      if (!condition->isCall("or") || errors.canFail(*condition)) continue;
      for (size_t i = 0; i < 2; ++i) {
        if (ignoresUnmatched(join->kind, i)) addImplied(node->inputs[i], condition);
      }
    }
  });
}

}  // namespace kiln::optimizer
