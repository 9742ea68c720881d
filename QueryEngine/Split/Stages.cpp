#include "QueryEngine/Split/Stages.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Optimizer/Partial.h"
#include "QueryEngine/Split/Copy.h"
#include "QueryEngine/Split/Distribution.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"

namespace kiln::split {
namespace {

using Columns = std::vector<ColumnId>;

bool isRepeatableTree(const Node& tree) {
  bool repeatable = true;
  forEachNode(tree, [&](const Node& node) { repeatable = repeatable && isRepeatable(node); });
  return repeatable;
}

std::vector<KeyFilter>* keyFiltersOf(Node& node) {
  if (auto* scan = node.as<Scan>()) return &scan->keyFilters;
  auto* shared = node.as<SharedScan>();
  return shared != nullptr ? &shared->keyFilters : nullptr;
}

Delivery deliveryTo(const Spread& spread) {
  if (spread.isSplit()) return Delivery::Shuffle;
  return spread.kind == Spread::Kind::Whole ? Delivery::Broadcast : Delivery::Gather;
}

/// Turns placements into trees, and cuts a stage off wherever rows are sent. In those trees a
/// `Scan::table` is a position in `inputs_`.
class StageCutter {
 public:
  StageCutter(const Plan& plan, std::span<const TablePtr> tables, const Prices& prices,
              size_t shares)
      : original_(plan),
        plan_{.columns = plan.columns},
        tables_(tables),
        prices_(prices),
        shares_(shares) {}

  std::vector<Stage> run(const PlanDistribution& distribution) && {
    for (const DistributionPtr& shared : distribution.shared) {
      NodePtr tree = build(*shared);
      // Each stage that reads a shared node computes it for itself, if it must get the same rows.
      if (!isRepeatableTree(*tree)) {
        tree = send(std::move(tree), shared->node->output, shared->spread, Delivery::Keep);
      }
      plan_.shared.push_back(std::move(tree));
    }
    addStage(build(*distribution.root), original_.outputs, distribution.root->spread,
             Delivery::Gather);
    return std::move(stages_);
  }

 private:
  /// The build side of a join whose probe side is being built.
  struct BuildSide {
    const Join* join;
    const Node* tree;
    Spread spread;
    double rows;
    std::map<uint32_t, NodePtr> sentKeys;  ///< By `KeyFilter::key`.
  };

  NodePtr build(const Distribution& distribution) {
    if (distribution.method == Distribution::Method::InPlace) return buildInPlace(distribution);
    const Distribution& input = *distribution.inputs[0];
    const Columns& columns = input.node->output;
    NodePtr tree = build(input);
    if (distribution.method == Distribution::Method::SendDistinct) tree = distinct(*tree, columns);
    if (distribution.method != Distribution::Method::InTwoSteps) {
      return send(std::move(tree), columns, input.spread, distribution.spread);
    }

    NodePtr node = over(*distribution.node, std::move(tree));
    if (node->as<Aggregate>())
      return buildAggregate(std::move(node), input.spread, distribution.spread);
    if (auto* limit = node->as<Limit>()) *limit = {.count = limit->offset + *limit->count};
    return over(*distribution.node,
                send(std::move(node), columns, input.spread, distribution.spread));
  }

  static NodePtr over(const Node& original, NodePtr input) {
    NodePtr node = makeNode(original.op, std::move(input));
    node->estimatedRows = original.estimatedRows;
    return node;
  }

  NodePtr buildInPlace(const Distribution& distribution) {
    NodePtr node = makeNode(distribution.node->op);
    node->estimatedRows = distribution.node->estimatedRows;
    if (auto* scan = node->as<Scan>()) {
      using enum StageInput::Kind;
      scan->table =
          positionIn(inputs_, {distribution.spread.isSplit() ? Share : Whole, scan->table});
    }
    const auto* join = node->as<Join>();
    if (join == nullptr) {
      for (const DistributionPtr& input : distribution.inputs)
        node->inputs.push_back(build(*input));
      return node;
    }
    const Distribution& side = *distribution.inputs[1];
    NodePtr built = build(side);
    buildSides_[join->id] = {join, built.get(), side.spread, side.node->estimatedRows};
    node->inputs.push_back(build(*distribution.inputs[0]));
    node->inputs.push_back(std::move(built));
    buildSides_.erase(join->id);
    return node;
  }

  NodePtr buildAggregate(NodePtr node, const Spread& from, Spread to) {
    const Aggregate whole = *node->as<Aggregate>();
    NodePtr& partial = *splitAggregate(plan_, node, keepsDistinctValuesApart(whole, from));
    for (Spread::Key& key : to.keys) {
      const auto position = std::ranges::find(whole.keys, key[0]->column, &Aggregate::Key::column);
      key = {plan_.ref(partial->as<Aggregate>()->keys[position - whole.keys.begin()].column)};
    }
    const Columns columns = availableColumns(*partial);
    partial = send(std::move(partial), columns, from, to);
    return node;
  }

  NodePtr distinct(const Node& tree, const Columns& columns) {
    RenamedCopy copy(plan_, tree);
    Aggregate aggregate;
    for (const ColumnId column : columns)
      aggregate.keys.push_back({column, copy.columns.at(column)});
    NodePtr node = makeNode(std::move(aggregate), std::move(copy.node));
    node->estimatedRows = tree.estimatedRows;
    return node;
  }

  // Exchanges. Each returns a scan that defines `columns` where they arrive.

  NodePtr send(NodePtr tree, const Columns& columns, const Spread& from, const Spread& to) {
    return send(std::move(tree), columns, from, deliveryTo(to),
                to.isSplit() ? to.destination(shares_) : nullptr);
  }

  NodePtr send(NodePtr tree, const Columns& columns, const Spread& from, Delivery delivery,
               const ExprPtr& destination = nullptr) {
    const double rows = tree->estimatedRows;
    Scan scan;
    std::vector<Plan::Output> outputs;
    for (const ColumnId column : columns) {
      scan.columns.push_back({outputs.size(), column});
      outputs.push_back({plan_.columns[column].name, column});
    }
    const auto addOutput = [&](const std::string& name, const ExprPtr& value) {
      outputs.push_back({name, plan_.addColumn(name, value->type)});
      tree = optimizer::computed(std::move(tree), {{outputs.back().column, value}});
      tree->estimatedRows = rows;
    };
    if (columns.empty()) addOutput("row", optimizer::booleanLiteral(true));
    if (destination) addOutput("worker", destination);

    addStage(std::move(tree), std::move(outputs), from, delivery);
    scan.table = positionIn(inputs_, {StageInput::Kind::Exchange, stages_.size() - 1});
    NodePtr node = makeNode(std::move(scan));
    node->estimatedRows = rows;
    return node;
  }

  void addStage(NodePtr tree, std::vector<Plan::Output> outputs, const Spread& from,
                Delivery delivery) {
    const double rows = tree->estimatedRows;
    keepKeyFilters(tree, joinsIn(*tree));
    plan_.root = std::move(tree);
    plan_.outputs = std::move(outputs);
    Stage stage{clonePlan(plan_), {}, from.isSplit(), delivery, rows};
    optimizer::rewriteBottomUp(stage.plan, [](NodePtr& node) {
      if (auto* filters = keyFiltersOf(*node)) filters->clear();
    });
    pruneColumns(stage.plan);
    optimizer::rewriteBottomUp(stage.plan, [&](NodePtr& node) {
      if (auto* scan = node->as<Scan>())
        scan->table = positionIn(stage.inputs, inputs_[scan->table]);
    });
    stages_.push_back(std::move(stage));
  }

  static size_t positionIn(std::vector<StageInput>& inputs, const StageInput& input) {
    const size_t position = std::ranges::find(inputs, input) - inputs.begin();
    if (position == inputs.size()) inputs.push_back(input);
    return position;
  }

  // Key filters. A worker finds those within a stage for itself.

  /// Turns the filters from joins in later stages into semi joins, so that fewer rows are sent.
  void keepKeyFilters(NodePtr& node, const std::set<uint32_t>& ownJoins) {
    for (NodePtr& input : node->inputs) keepKeyFilters(input, ownJoins);
    std::vector<KeyFilter>* filters = keyFiltersOf(*node);
    if (filters == nullptr) return;
    const auto isOwn = [&](const KeyFilter& filter) { return ownJoins.contains(filter.join); };
    // The estimate is of what passes them all, but a filter saves most where no other is applied.
    double rows = node->estimatedRows;
    for (const KeyFilter& filter : *filters) {
      if (!isOwn(filter)) rows /= std::max(filter.selectivity, 1e-9);
    }
    if (!filters->empty()) rows = std::min(rows, rowsRead(*node));
    for (const KeyFilter& filter : std::exchange(*filters, {})) {
      if (isOwn(filter) || !buildSides_.contains(filter.join)) continue;
      auto [keys, key] = buildKeys(filter, rows);
      if (!keys) continue;
      rows *= filter.selectivity;
      node = makeNode(Join{.kind = JoinKind::Semi, .keys = {{plan_.ref(filter.column), key}}},
                      std::move(node), std::move(keys));
    }
  }

  /// By a scan of a table or of a shared node, before any key filter.
  double rowsRead(const Node& node) const {
    const auto* scan = node.as<Scan>();
    return scan != nullptr ? static_cast<double>(tables_[inputs_[scan->table].index]->rows())
                           : original_.shared[node.as<SharedScan>()->index]->estimatedRows;
  }

  /// A tree that has all keys of the filter on every worker, and the key; null if too dear.
  std::pair<NodePtr, ExprPtr> buildKeys(const KeyFilter& filter, double scanRows) {
    BuildSide& side = buildSides_.at(filter.join);
    const ExprPtr& key = side.join->keys[filter.key].build;
    if (side.spread.kind == Spread::Kind::Whole) {
      RenamedCopy copy(plan_, *side.tree);
      return {std::move(copy.node), copy.translate(key)};
    }
    if (!side.sentKeys.contains(filter.key)) {
      if (!isRepeatableTree(*side.tree) || !prices_.isWorthSending(filter, scanRows, side.rows)) {
        return {};
      }
      const ColumnId column = plan_.addColumn("key", key->type);
      NodePtr keys = makeNode(Aggregate{.keys = {{column, key}}}, cloneNode(*side.tree));
      keys->estimatedRows = side.rows;
      NodePtr sent = send(std::move(keys), {column}, side.spread, Delivery::Broadcast);
      side.sentKeys[filter.key] = std::move(sent);
    }
    RenamedCopy copy(plan_, *side.sentKeys.at(filter.key));
    return {std::move(copy.node), copy.columns.begin()->second};
  }

  const Plan& original_;
  Plan plan_;  ///< Has the columns of all stages, and the shared nodes.
  std::span<const TablePtr> tables_;
  const Prices& prices_;
  size_t shares_;
  std::vector<StageInput> inputs_;
  std::map<uint32_t, BuildSide> buildSides_;  ///< By `Join::id`.
  std::vector<Stage> stages_;
};

std::vector<Stage> unsplit(const Plan& plan, size_t tables) {
  std::vector<Stage> stages(1);
  stages[0].plan = clonePlan(plan);
  optimizer::rewriteBottomUp(stages[0].plan, [](NodePtr& node) {
    if (auto* filters = keyFiltersOf(*node)) filters->clear();
  });
  for (size_t i = 0; i < tables; ++i) stages[0].inputs.push_back({StageInput::Kind::Share, i});
  return stages;
}

}  // namespace
}  // namespace kiln::split

namespace kiln {

std::vector<Int128> evenBounds(const Range& keys, size_t shares) {
  const auto width = static_cast<Int128>(keys.span() / shares) + 1;
  const int dropped = std::max(0, bitWidth(width) - 6);  // At most 1/32 of a share.
  std::vector<Int128> bounds;
  for (size_t share = 1; share < shares; ++share) {
    bounds.push_back((keys.min + width * Int128{share}) >> dropped << dropped);
  }
  return bounds;
}

std::vector<Field> Stage::fields() const {
  std::vector<Field> fields;
  for (const auto& [name, column] : plan.outputs)
    fields.push_back({name, plan.columns[column].type});
  if (delivery == Delivery::Shuffle) fields.pop_back();
  return fields;
}

std::vector<Stage> splitPlan(const Plan& plan, std::span<const TablePtr> tables,
                             const SplitOptions& options) {
  if (options.shares == 1) return split::unsplit(plan, tables.size());
  if (hasRecursion(plan)) throw notSupported("a recursive CTE on several devices");
  const split::Prices prices(plan, tables, options.shares);
  return split::StageCutter(plan, tables, prices, options.shares)
      .run(split::place(plan, prices, options));
}

std::set<size_t> scannedFields(const Plan& plan, size_t table) {
  std::set<size_t> fields;
  forEachNode(plan, [&](const Node& node) {
    const auto* scan = node.as<Scan>();
    if (scan == nullptr || scan->table != table) return;
    for (const Scan::Binding& binding : scan->columns) fields.insert(binding.field);
  });
  return fields;
}

std::string_view toString(Delivery delivery) {
  static constexpr std::array<std::string_view, 4> kNames{"gather", "broadcast", "shuffle", "keep"};
  return kNames.at(static_cast<size_t>(delivery));
}

std::string describe(std::span<const Stage> stages, const std::vector<std::string>& tableNames) {
  std::string text;
  for (size_t i = 0; i < stages.size(); ++i) {
    const Stage& stage = stages[i];
    std::vector<std::string> names;
    for (const auto& [kind, index] : stage.inputs) {
      if (kind == StageInput::Kind::Exchange) {
        names.push_back(concat("stage ", index + 1));
      } else {
        names.push_back((kind == StageInput::Kind::Share ? "share of " : "") + tableNames[index]);
      }
    }
    text += concat(i == 0 ? "" : "\n", "Stage ", i + 1, ", on ", stage.everywhere ? "every" : "one",
                   " worker, then ", toString(stage.delivery), ":\n", describe(stage.plan, names));
  }
  return text;
}

}  // namespace kiln
