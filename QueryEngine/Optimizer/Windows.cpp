// Two ways to spare a window its sort. Both read its input twice: once to group it by partition,
// and once to join each row with its partition's group.

#include <cmath>
#include <map>

#include "QueryEngine/Optimizer/Estimator.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Optimizer/Passes.h"
#include "QueryEngine/Plan/Windows.h"

namespace kiln::optimizer {
namespace {

/// Moves inputs into shared nodes. The plan is whole again after `finish`.
class InputSharer {
 public:
  explicit InputSharer(Plan& plan) : plan_(plan) {}

  /// Turns `input` into a scan of its own rows, and returns `grouping` over another such scan.
  NodePtr groupCopy(NodePtr& input, Aggregate grouping) {
    const std::vector<ColumnId> columns = input->output;
    const Renames inside = renumber(*input);
    SharedScan first{.index = plan_.shared.size() + added_.size()};
    SharedScan second = first;
    Renames copies;
    for (const ColumnId column : columns) {
      first.columns.push_back({inside.at(column), column});
      second.columns.push_back({inside.at(column), copies[column] = copyOf(column)});
    }
    added_.push_back(std::exchange(input, makeNode(std::move(first))));
    input->output = columns;
    NodePtr node = makeNode(std::move(grouping), makeNode(std::move(second)));
    substituteIn(*node, [&](ColumnId column) { return plan_.ref(copies.at(column)); });
    return node;
  }

  /// Puts each shared node before its readers.
  void finish() {
    if (added_.empty()) return;
    std::vector<NodePtr> unplaced = std::exchange(plan_.shared, {});
    std::ranges::move(added_, std::back_inserter(unplaced));
    std::map<size_t, size_t> places;
    placeSources(*plan_.root, unplaced, places);
    pruneColumns(plan_);
  }

 private:
  using Renames = std::map<ColumnId, ColumnId>;

  ColumnId copyOf(ColumnId column) {
    const Field field = plan_.columns[column];
    return plan_.addColumn(field.name, field.type);
  }

  /// Gives new ids to the columns that are used above `tree`.
  Renames renumber(Node& tree) {
    Renames renames;
    for (const ColumnId column : tree.output) renames[column] = copyOf(column);
    const auto rename = [&](ColumnId& column) {
      if (renames.contains(column)) column = renames[column];
    };
    forEachNode(tree, [&](Node& node) {
      forEachDefinition(node, rename);
      substituteIn(node, [&](ColumnId column) {
        return renames.contains(column) ? plan_.ref(renames[column]) : nullptr;
      });
    });
    return renames;
  }

  void placeSources(Node& tree, std::vector<NodePtr>& unplaced, std::map<size_t, size_t>& places) {
    forEachNode(tree, [&](Node& node) {
      auto* scan = node.as<SharedScan>();
      if (scan == nullptr) return;
      if (!places.contains(scan->index)) {
        placeSources(*unplaced[scan->index], unplaced, places);
        places[scan->index] = plan_.shared.size();
        plan_.shared.push_back(std::move(unplaced[scan->index]));
      }
      scan->index = places[scan->index];
    });
  }

  Plan& plan_;
  std::vector<NodePtr> added_;
};

std::vector<Aggregate::Key> groupingKeys(Plan& plan, const std::vector<ExprPtr>& values) {
  std::vector<Aggregate::Key> keys;
  for (const ExprPtr& value : values) keys.push_back({plan.addColumn("key", value->type), value});
  return keys;
}

std::vector<Join::Key> partitionJoinKeys(const Plan& plan, const Window& window,
                                         const std::vector<Aggregate::Key>& groups) {
  std::vector<Join::Key> keys;
  for (size_t i = 0; i < window.partition.size(); ++i) {
    keys.push_back({window.partition[i], plan.ref(groups[i].column), true});
  }
  return keys;
}

bool isRank(const Window::Function& function) { return hasFact(function.call, Fact::Ranks); }

/// The highest rank that `filter` lets through, if it limits one and `window` only ranks.
std::optional<Int128> highestRank(const Filter& filter, const Window& window) {
  if (window.order.empty() || !std::ranges::all_of(window.functions, isRank)) return std::nullopt;
  ColumnSet ranks;
  for (const Window::Function& function : window.functions) ranks.add(function.call.column);
  std::optional<Int128> highest;
  for (const ExprPtr& condition : filter.conditions) {
    if (!isComparison(*condition) || condition->isCall("<>")) continue;
    const bool isMirrored = condition->args[0]->isLiteral();
    const Expr& rank = *condition->args[isMirrored ? 1 : 0];
    const auto* bound = std::get_if<Int128>(&condition->args[isMirrored ? 0 : 1]->value);
    if (bound == nullptr || !rank.isColumn() || !ranks.contains(rank.column)) continue;
    if (condition->function[0] == (isMirrored ? '<' : '>')) continue;
    const Int128 most =
        std::max<Int128>(condition->function.ends_with('=') ? *bound : *bound - 1, 1);
    highest = std::min(highest.value_or(most), most);
  }
  return highest;
}

bool dropsMostRows(const Node& node, Int128 ranks, Estimator& estimator) {
  constexpr double kLeastGain = 4;
  const Window& window = *node.as<Window>();
  const ExprPtr& key = window.order[0].value;
  if (key->type == TypeId::Interval || key->type == TypeId::Other) return false;
  const Estimate input = estimator.estimate(*node.inputs[0]);
  double partitions = 1;
  for (const ExprPtr& each : window.partition)
    partitions *= estimator.estimate(each, input).distinct;
  const double keys = std::min(estimator.estimate(key, input).distinct, input.rows / partitions);
  // That many draws are expected to fill every bucket.
  const double kept = static_cast<double>(ranks) * (1 + std::log(static_cast<double>(ranks)));
  return keys >= kLeastGain * kept;
}

/// Hashes the first order key into `ranks` buckets for each partition. If all get a value, their
/// best values are that many different ones, so a row that comes after them all ranks too low.
void dropLowRanks(Plan& plan, InputSharer& sharer, Node& node, Int128 ranks) {
  const Window& window = *node.as<Window>();
  const auto& [key, descending, nullsFirst] = window.order[0];
  const auto test = [](const char* function, std::vector<ExprPtr> args) {
    return call(function, TypeId::Boolean, std::move(args));
  };

  ColumnId last = plan.addColumn("best", key->type);
  Aggregate grouping{groupingKeys(plan, window.partition),
                     {{last, descending ? "max" : "min", {key}}}};
  std::vector<Join::Key> keys = partitionJoinKeys(plan, window, grouping.keys);
  if (ranks > 1) {
    grouping.keys.push_back(
        {plan.addColumn("bucket", TypeId::Int32),
         call("partition_of", TypeId::Int32, {literal(ranks, TypeId::Int32), key})});
  }
  NodePtr bounds = sharer.groupCopy(node.inputs[0], std::move(grouping));

  if (ranks > 1) {
    const ExprPtr best = plan.ref(last);
    const ColumnId filled = plan.addColumn("filled", TypeId::Int64);
    last = plan.addColumn("last", key->type);
    std::vector<ExprPtr> partition;
    for (const Join::Key& each : keys) partition.push_back(each.build);
    Aggregate merged{groupingKeys(plan, partition),
                     {{last, descending ? "min" : "max", {best}}, {filled, "count", {best}}}};
    keys = partitionJoinKeys(plan, window, merged.keys);
    bounds = makeNode(std::move(merged), std::move(bounds));
    const ColumnId bound = plan.addColumn("bound", key->type);
    const ExprPtr isFull = test("=", {plan.ref(filled), literal(ranks, TypeId::Int64)});
    bounds = computed(
        std::move(bounds),
        {{bound, call("case", key->type, {isFull, plan.ref(last), literal({}, key->type)})}});
    last = bound;
  }

  std::vector<ExprPtr> reasons{test("is_null", {plan.ref(last)}),
                               test(descending ? ">=" : "<=", {key, plan.ref(last)})};
  if (nullsFirst) reasons.push_back(test("is_null", {key}));
  Join join{.keys = std::move(keys), .conditions = {test("or", std::move(reasons))}};
  node.inputs[0] = makeNode(std::move(join), std::move(node.inputs[0]), std::move(bounds));
}

}  // namespace

void groupWholePartitions(Plan& plan) {
  InputSharer sharer(plan);
  rewriteBottomUp(plan, [&](NodePtr& node) {
    auto* window = node->as<Window>();
    if (window == nullptr || !window->order.empty()) return;
    const auto seesAll = [](const Window::Function& function) {
      return function.isAggregate() && coversAllPeers(function.frame);
    };
    Aggregate grouping;
    for (const Window::Function& function : window->functions) {
      if (seesAll(function)) grouping.functions.push_back(function.call);
    }
    if (grouping.functions.empty()) return;
    std::erase_if(window->functions, seesAll);
    grouping.keys = groupingKeys(plan, window->partition);

    Join join{.kind = JoinKind::Single, .keys = partitionJoinKeys(plan, *window, grouping.keys)};
    NodePtr groups = sharer.groupCopy(node->inputs[0], std::move(grouping));
    const std::vector<ColumnId> output = node->output;
    node = makeNode(std::move(join), std::move(node), std::move(groups));
    node->output = output;
  });
  sharer.finish();
}

void dropLowRanks(Plan& plan, Tables tables) {
  Estimator estimator(plan, tables);
  std::vector<std::pair<Node*, Int128>> windows;
  rewriteBottomUp(plan, [&](NodePtr& node) {
    if (!node->as<Filter>() || !node->inputs[0]->as<Window>()) return;
    Node& below = *node->inputs[0];
    const std::optional<Int128> ranks = highestRank(*node->as<Filter>(), *below.as<Window>());
    if (ranks && *ranks <= INT32_MAX && dropsMostRows(below, *ranks, estimator)) {
      windows.emplace_back(&below, *ranks);
    }
  });
  InputSharer sharer(plan);
  for (const auto& [node, ranks] : windows) dropLowRanks(plan, sharer, *node, ranks);
  sharer.finish();
}

}  // namespace kiln::optimizer
