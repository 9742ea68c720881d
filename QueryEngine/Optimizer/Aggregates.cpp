#include "QueryEngine/Optimizer/Passes.h"
#include "QueryEngine/Optimizer/Region.h"
#include "QueryEngine/Optimizer/RowProver.h"

namespace kiln::optimizer {
namespace {

using Definitions = std::vector<Compute::Definition>;
using Function = Aggregate::Function;

ExprPtr countLiteral(int value) { return literal(Int128{value}, TypeId::Int64); }

ColumnSet fixedByKeys(const Aggregate& aggregate) {
  ColumnSet columns;
  for (const Aggregate::Key& key : aggregate.keys) columns.add(fixedBy(*key.value));
  return columns;
}

Definitions keysAsDefinitions(const Aggregate& aggregate) {
  Definitions definitions;
  for (const Aggregate::Key& key : aggregate.keys) definitions.push_back({key.column, key.value});
  return definitions;
}

// Grouping by unique keys.

bool yieldsExactlyOneRow(const Node& node) {
  if (node.as<Compute>()) return yieldsExactlyOneRow(*node.inputs[0]);
  if (const auto* values = node.as<Values>()) return values->rows.size() == 1;
  return node.as<Aggregate>() != nullptr && node.as<Aggregate>()->keys.empty();
}

/// The function's value for a group of one row, or null if there is no simple form.
ExprPtr ofOneRow(const Function& function, const Type& type) {
  if (function.filter) return nullptr;
  if (function.name == kCountRows) return countLiteral(1);
  if (function.args.size() != 1) return nullptr;
  const ExprPtr& arg = function.args[0];
  if (hasFact(function, Fact::Counts)) {
    const ExprPtr missing = call("is_null", TypeId::Boolean, {arg});
    return call("case", type, {missing, countLiteral(0), countLiteral(1)});
  }
  if (hasFact(function, Fact::Sums) && arg->type.isNumeric() && arg->type.isIntegral()) {
    return arg->type == type ? arg : call("cast", type, {arg});
  }
  return hasFact(function, Fact::Picks) && arg->type == type ? arg : nullptr;
}

bool removeGrouping(const Plan& plan, NodePtr& node, const RowFacts& input) {
  const Aggregate& aggregate = *node->as<Aggregate>();
  const bool oneRowEach = aggregate.keys.empty() ? yieldsExactlyOneRow(*node->inputs[0])
                                                 : input.isUnique(fixedByKeys(aggregate));
  if (!oneRowEach) return false;
  Definitions definitions = keysAsDefinitions(aggregate);
  for (const Function& function : aggregate.functions) {
    const ExprPtr value = ofOneRow(function, plan.columns[function.column].type);
    if (!value) return false;
    definitions.push_back({function.column, value});
  }
  node = computed(std::move(node->inputs[0]), std::move(definitions));
  return true;
}

// Fewer keys and functions.

void markDependentKeys(Aggregate& aggregate, const RowFacts& input) {
  // The keys that are tried last are the ones that stay, and integers are the cheapest.
  std::vector<Aggregate::Key*> order;
  for (Aggregate::Key& key : aggregate.keys) order.push_back(&key);
  std::ranges::reverse(order);
  std::ranges::stable_partition(order,
                                [](const auto* key) { return !key->value->type.isInteger(); });

  size_t independent = aggregate.keys.size();
  for (Aggregate::Key* key : order) key->dependent = false;
  for (Aggregate::Key* key : order) {
    if (independent == 1) return;
    ColumnSet others;
    for (const Aggregate::Key& other : aggregate.keys) {
      if (&other != key && !other.dependent) others.add(fixedBy(*other.value));
    }
    key->dependent = input.determines(others, columnsOf(*key->value));
    if (key->dependent) --independent;
  }
}

void simplifyFunction(Function& function, const RowFacts& input) {
  if (hasFact(function, Fact::IgnoresRepeats)) function.distinct = false;
  if (hasFact(function, Fact::Counts) && !function.distinct && function.args.size() == 1 &&
      function.args[0]->isColumn() && input.nonNull.contains(function.args[0]->column)) {
    function.name = kCountRows;
    function.args.clear();
  }
}

bool sameFunction(const Function& a, const Function& b) {
  const auto same = [](const ExprPtr& x, const ExprPtr& y) {
    return x && y ? sameExpr(*x, *y) : x == y;
  };
  return a.name == b.name && a.distinct == b.distinct && same(a.filter, b.filter) &&
         std::ranges::equal(a.args, b.args, same);
}

/// Returns definitions for the columns of the functions that it removes.
Definitions mergeFunctions(const Plan& plan, Aggregate& aggregate) {
  Definitions repeats;
  std::vector<Function> kept;
  for (Function& function : aggregate.functions) {
    const auto first = std::ranges::find_if(kept, [&](const Function& other) {
      return sameFunction(function, other) &&
             plan.columns[function.column].type == plan.columns[other.column].type;
    });
    if (first == kept.end()) {
      kept.push_back(std::move(function));
    } else {
      repeats.push_back({function.column, plan.ref(first->column)});
    }
  }
  aggregate.functions = std::move(kept);
  return repeats;
}

// Grouping before a join.

/// Whether the function, over the one padded row of a Left join, is NULL or a known count.
bool suitsPadding(const Function& function) {
  if (function.filter || !hasFact(function, Fact::Folds)) return false;
  return function.args.empty() || !strictColumns(*function.args[0]).empty();
}

ColumnSet columnsOfFunctions(const Aggregate& aggregate) {
  ColumnSet columns;
  for (const Function& function : aggregate.functions) {
    for (const ExprPtr& arg : function.args) columns.add(*arg);
    if (function.filter) columns.add(*function.filter);
  }
  return columns;
}

ColumnSet columnsOfKeys(const Aggregate& aggregate) {
  ColumnSet columns;
  for (const Aggregate::Key& key : aggregate.keys) columns.add(*key.value);
  return columns;
}

/// If each group is one probe row with its partners, the partners can be grouped by the join's keys
/// beforehand, and the join then yields the finished groups.
class AggregatePusher {
 public:
  AggregatePusher(Plan& plan, Tables tables)
      : plan_(plan), errors_(plan, tables), prover_(plan, tables) {}

  void push(NodePtr& slot) {
    if (!slot->as<Aggregate>() || slot->as<Aggregate>()->keys.empty()) return;
    NodePtr* input = &slot->inputs.front();
    const NodePtr flat = makeNode(slot->op);
    if (const auto* compute = (*input)->as<Compute>()) {
      bool fits = true;
      forEachExpr(*flat, [&](ExprPtr& expr) {
        expr = inlineDefinitions(expr, *compute);
        fits = fits && expr;
      });
      if (!fits) return;
      input = &(*input)->inputs.front();
    }
    const Aggregate& aggregate = *flat->as<Aggregate>();
    const auto* join = (*input)->as<Join>();
    if (join == nullptr || errors_.canFail(*flat)) return;
    if (join->kind == JoinKind::Inner && !separateLookups(*input, aggregate)) return;
    if (canGroupBuildSide(**input, aggregate)) slot = groupBuildSide(std::move(*input), aggregate);
  }

 private:
  /// Makes the tables that supply the keys the probe side, and the rest the build side. Those
  /// tables must be whole: joining them late then loses no early filter.
  bool separateLookups(NodePtr& slot, const Aggregate& aggregate) const {
    const ColumnSet keys = columnsOfKeys(aggregate);
    const Cut cut = cutRegion(regionAt(slot, errors_), [&](const Node& relation) {
      return relation.as<Scan>() != nullptr && keys.intersects(columnsOf(relation));
    });
    const ColumnSet outer = columnsOf(cut.outer);
    const bool filtersOuter = std::ranges::any_of(cut.outer.conditions, [](const ExprPtr& test) {
      return !test->isCall("=") || !test->args[0]->isColumn() || !test->args[1]->isColumn();
    });
    if (filtersOuter || cut.keys.empty() || !cut.mixed.empty() || !outer.contains(keys) ||
        outer.intersects(columnsOfFunctions(aggregate)) || !isConnected(cut.inner)) {
      return false;
    }
    slot = makeNode(Join{.keys = cut.keys}, assemble(cut.outer), assemble(cut.inner));
    return true;
  }

  bool canGroupBuildSide(const Node& node, const Aggregate& aggregate) {
    const Join& join = *node.as<Join>();
    const bool suitsKind =
        join.kind == JoinKind::Inner ||
        (join.kind == JoinKind::Left && std::ranges::all_of(aggregate.functions, suitsPadding));
    return suitsKind && !join.keys.empty() && join.conditions.empty() &&
           columnsOf(*node.inputs[0]).contains(columnsOfKeys(aggregate)) &&
           columnsOf(*node.inputs[1]).contains(columnsOfFunctions(aggregate)) &&
           prover_.factsOf(*node.inputs[0]).isUnique(fixedByKeys(aggregate));
  }

  NodePtr groupBuildSide(NodePtr node, const Aggregate& aggregate) {
    Join& join = *node->as<Join>();
    Aggregate below{.functions = aggregate.functions};
    for (Join::Key& key : join.keys) {
      const ColumnId column = plan_.addColumn(
          key.build->isColumn() ? plan_.columns[key.build->column].name : "key", key.build->type);
      below.keys.push_back({column, key.build});
      key.build = plan_.ref(column);
    }
    Definitions above = keysAsDefinitions(aggregate);
    for (Function& function : below.functions) {
      if (join.kind != JoinKind::Left || !hasFact(function, Fact::Counts)) continue;
      const ColumnId result = function.column;
      function.column = plan_.addColumn("partners", TypeId::Int64);
      const ExprPtr ifPadded = countLiteral(function.args.empty() ? 1 : 0);
      above.push_back(
          {result, call("coalesce", TypeId::Int64, {plan_.ref(function.column), ifPadded})});
    }
    node->inputs[1] = makeNode(std::move(below), std::move(node->inputs[1]));
    return computed(std::move(node), std::move(above));
  }

  Plan& plan_;
  ErrorProver errors_;
  RowProver prover_;
};

}  // namespace

void pushDownAggregates(Plan& plan, Tables tables) {
  AggregatePusher pusher(plan, tables);
  rewriteBottomUp(plan, [&](NodePtr& node) { pusher.push(node); });
}

void simplifyAggregates(Plan& plan, Tables tables) {
  RowProver prover(plan, tables);
  rewriteBottomUp(plan, [&](NodePtr& node) {
    auto* aggregate = node->as<Aggregate>();
    if (aggregate == nullptr) return;
    const RowFacts input = prover.factsOf(*node->inputs[0]);
    for (Function& function : aggregate->functions) simplifyFunction(function, input);
    if (removeGrouping(plan, node, input)) return;
    markDependentKeys(*aggregate, input);
    Definitions repeats = mergeFunctions(plan, *aggregate);
    node = computed(std::move(node), std::move(repeats));
  });
}

}  // namespace kiln::optimizer
