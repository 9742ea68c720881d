#include "QueryEngine/Optimizer/Partial.h"

#include <algorithm>
#include <utility>

#include "QueryEngine/Optimizer/Nodes.h"
#include "QueryEngine/Plan/Functions.h"

namespace kiln {
namespace {

/// `min` and `max` of a nested value are written so.
bool picksByOwnOrder(const Aggregate::Function& function) {
  return (function.name == "arg_min" || function.name == "arg_max") && function.args.size() == 2 &&
         function.args[1]->isCall(kOrderKeyFunction) &&
         sameExpr(*function.args[0], *function.args[1]->args[0]);
}

bool merges(const Aggregate::Function& function) {
  if (picksByOwnOrder(function)) return true;
  return hasFact(function, Fact::Counts | Fact::Sums | Fact::Averages | Fact::MergesItself) &&
         (function.args.size() <= 1 || hasFact(function, Fact::Counts));
}

/// Not so where it stands for a delegated window.
bool computesEachRowAlone(const Node& node) {
  return node.as<Compute>() != nullptr &&
         !(isDelegating(node) &&
           node.as<Compute>()->definitions[0].value->args[0]->isCall(kWindowFunction));
}

class AggregateSplitter {
 public:
  AggregateSplitter(Plan& plan, const Aggregate& whole, bool distinctValuesAreApart) : plan_(plan) {
    for (const Aggregate::Key& key : whole.keys) {
      merge.keys.push_back({key.column, addKey(key.value, key.dependent), key.dependent});
    }
    for (const Aggregate::Function& function : whole.functions) {
      if (function.distinct && !distinctValuesAreApart) {
        postpone(function);
      } else {
        finish.push_back({function.column, merged(function, plan.columns[function.column].type)});
      }
    }
  }

  Aggregate partial;
  Aggregate merge;
  std::vector<Compute::Definition> finish;

 private:
  ExprPtr addKey(const ExprPtr& value, bool dependent) {
    const std::string name = value->isColumn() ? plan_.columns[value->column].name : "key";
    partial.keys.push_back({plan_.addColumn(name, value->type), value, dependent});
    return plan_.ref(partial.keys.back().column);
  }

  /// The partial Aggregate keeps each value apart, and the function runs when it is merged.
  void postpone(Aggregate::Function function) {
    for (ExprPtr& arg : function.args) arg = addKey(arg, false);
    if (function.filter) function.filter = addKey(function.filter, false);
    merge.functions.push_back(std::move(function));
  }

  /// Runs the function `first` in place of `function` on each share, and `second` on the outcomes.
  ExprPtr twice(Aggregate::Function function, const std::string& first, const Type& firstType,
                const std::string& second, const Type& secondType) {
    function.name = first;
    function.column = plan_.addColumn("partial " + first, firstType);
    merge.functions.push_back({.column = plan_.addColumn(first, secondType),
                               .name = second,
                               .args = {plan_.ref(function.column)}});
    if (picksByOwnOrder(function)) {
      std::vector<ExprPtr>& args = merge.functions.back().args;
      args.push_back(call(std::string(kOrderKeyFunction), TypeId::Blob, args));
    }
    partial.functions.push_back(std::move(function));
    return plan_.ref(merge.functions.back().column);
  }

  ExprPtr count(const Aggregate::Function& function) {
    const std::string name = function.args.empty() ? kCountRows : "count";
    const ExprPtr total = twice(function, name, TypeId::Int64, "sum", TypeId::Int128);
    return call("coalesce", TypeId::Int64, {castIfNeeded(total, TypeId::Int64), bigint(0)});
  }

  ExprPtr sum(const Aggregate::Function& function) {
    const Type type = typeOfSum(function.args[0]->type);
    return twice(function, "sum", type, "sum", type);
  }

  /// Divides just once, as the whole function does, so that the result has the same bits.
  ExprPtr average(const Aggregate::Function& function) {
    const ExprPtr total = sum(function);
    const ExprPtr rows = count(function);
    if (!total->type.isFloating()) return call("average_of", TypeId::Double, {total, rows});
    return call("/", TypeId::Double, {total, castIfNeeded(rows, TypeId::Double)});
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): the plan's columns move as they grow.
  ExprPtr merged(const Aggregate::Function& function, Type type) {
    if (hasFact(function, Fact::Counts)) return castIfNeeded(count(function), type);
    if (hasFact(function, Fact::Sums)) return castIfNeeded(sum(function), type);
    if (hasFact(function, Fact::Averages)) return castIfNeeded(average(function), type);
    return twice(function, function.name, type, function.name, type);
  }

  Plan& plan_;
};

}  // namespace

bool distributesOver(const Node& node, size_t input) {
  if (node.as<AsofJoin>()) return input == 0;
  const auto* join = node.as<Join>();
  if (join == nullptr)
    return node.as<Filter>() || computesEachRowAlone(node) || node.as<Unnest>() || node.as<Draw>();
  using enum JoinKind;
  const auto among = [&](std::initializer_list<JoinKind> kinds) {
    return std::ranges::find(kinds, join->kind) != kinds.end();
  };
  return input == 0 ? among({Inner, Left, Single, Semi, Anti, Mark})
                    : among({Inner, Right, RightSemi, RightAnti});
}

bool isRepeatable(const Node& node) {
  if (const auto* aggregate = node.as<Aggregate>()) {
    return std::ranges::all_of(aggregate->functions, [](const Aggregate::Function& function) {
      const bool adds = hasFact(function, Fact::Sums | Fact::Averages);
      return merges(function) && !(adds && function.args[0]->type.isFloating());
    });
  }
  if (const auto* sort = node.as<Sort>()) return !sort->limit;
  if (node.as<Draw>()) return false;
  return node.inputs.empty() || !readsOrder(node);
}

bool readsOrder(const Node& node) {
  if (const auto* aggregate = node.as<Aggregate>()) return !canSplit(*aggregate);
  return !node.as<Filter>() && !computesEachRowAlone(node) && !node.as<Join>() &&
         !node.as<Sort>() && !node.as<UnionAll>() && !node.as<Unnest>() && !node.as<Draw>();
}

bool canSplit(const Aggregate& aggregate) {
  return std::ranges::all_of(aggregate.functions, merges);
}

NodePtr* splitAggregate(Plan& plan, NodePtr& node, bool distinctValuesAreApart) {
  if (!canSplit(*node->as<Aggregate>())) return nullptr;
  AggregateSplitter halves(plan, *node->as<Aggregate>(), distinctValuesAreApart);
  const double rows = node->estimatedRows;
  NodePtr merge = makeNode(std::move(halves.merge),
                           makeNode(std::move(halves.partial), std::move(node->inputs[0])));
  NodePtr* partial = &merge->inputs.front();
  merge->estimatedRows = (*partial)->estimatedRows = rows;
  node = optimizer::computed(std::move(merge), std::move(halves.finish));
  node->estimatedRows = rows;
  return partial;
}

}  // namespace kiln
