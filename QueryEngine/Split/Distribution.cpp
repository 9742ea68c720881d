#include "QueryEngine/Split/Distribution.h"

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <ranges>
#include <utility>

#include "QueryEngine/Optimizer/Partial.h"
#include "QueryEngine/Plan/PlanDocument.h"

namespace kiln::split {
namespace {

using Kind = Spread::Kind;
using Method = Distribution::Method;
using Exprs = std::vector<ExprPtr>;

/// The cheapest distribution for each of the spreads that a node can have, the cheapest first.
class Options {
 public:
  void add(DistributionPtr distribution) {
    const auto same = std::ranges::find(list_, distribution->spread, &Distribution::spread);
    if (same != list_.end()) {
      if ((*same)->cost <= distribution->cost) return;
      list_.erase(same);
    }
    const auto position =
        std::ranges::upper_bound(list_, distribution->cost, {}, &Distribution::cost);
    list_.insert(position, std::move(distribution));
    if (list_.size() > kMost) list_.pop_back();
  }
  const DistributionPtr& cheapest() const { return list_.front(); }
  auto begin() const { return list_.begin(); }
  auto end() const { return list_.end(); }

 private:
  static constexpr size_t kMost = 8;
  std::vector<DistributionPtr> list_;
};

/// The keys of a node that pairs the rows of two inputs, by input.
std::array<Exprs, 2> pairedKeys(const Node& node) {
  std::array<Exprs, 2> sides;
  const auto read = [&](const auto* join) {
    if (join == nullptr) return;
    for (const auto& key : join->keys) {
      sides[0].push_back(key.probe);
      sides[1].push_back(key.build);
    }
  };
  read(node.as<Join>());
  read(node.as<AsofJoin>());
  return sides;
}

Exprs valuesOfKeys(const Aggregate& aggregate) {
  Exprs values;
  for (const Aggregate::Key& key : aggregate.keys) values.push_back(key.value);
  return values;
}

bool pads(const Node& node, size_t input) {
  const auto* join = node.as<Join>();
  return join != nullptr ? optimizer::padsInput(join->kind, input) : input == 1;
}

/// The bounds of the tables that each column is joined with. Rows that are shuffled by those meet
/// the table's rows without moving again.
class RelatedBounds {
 public:
  RelatedBounds(const Plan& plan, const SplitOptions& options) {
    for (size_t known = SIZE_MAX; std::exchange(known, bounds_.size()) != bounds_.size();) {
      forEachNode(plan, [&](const Node& node) { visit(plan, node, options); });
    }
  }

  const std::vector<Int128>* find(const ExprPtr& value) const {
    const Expr& plain = *withoutIntegerCasts(value);
    const auto found = plain.isColumn() ? bounds_.find(plain.column) : bounds_.end();
    return found == bounds_.end() ? nullptr : found->second;
  }

 private:
  void visit(const Plan& plan, const Node& node, const SplitOptions& options) {
    if (const auto* scan = node.as<Scan>()) {
      const KeyCut& cut = options.cuts[scan->table];
      for (const auto& [field, column] : scan->columns) {
        if (field == cut.field && !cut.bounds.empty()) bounds_.emplace(column, &cut.bounds);
      }
    } else if (const auto* shared = node.as<SharedScan>()) {
      for (const auto& [source, column] : shared->columns) link(plan.ref(source), plan.ref(column));
    } else if (const auto* aggregate = node.as<Aggregate>()) {
      for (const Aggregate::Key& key : aggregate->keys) link(key.value, plan.ref(key.column));
    }
    const auto [probe, build] = pairedKeys(node);
    for (size_t i = 0; i < probe.size(); ++i) link(probe[i], build[i]);
  }

  void link(const ExprPtr& a, const ExprPtr& b) {
    for (const auto& [from, to] : {std::pair{a, b}, {b, a}}) {
      const Expr& plain = *withoutIntegerCasts(to);
      if (find(from) != nullptr && plain.isColumn()) bounds_.emplace(plain.column, find(from));
    }
  }

  std::map<ColumnId, const std::vector<Int128>*> bounds_;
};

class Placer {
 public:
  Placer(const Plan& plan, const Prices& prices, const SplitOptions& options)
      : plan_(plan),
        prices_(prices),
        options_(options),
        related_(plan, options),
        sharedOrdered_(plan.shared.size()) {
    if (options.randomSeed != 0) random_.emplace(options.randomSeed);
    findOrderedShared(*plan.root, true);
    for (size_t i = plan.shared.size(); i-- > 0;) {
      findOrderedShared(*plan.shared[i], sharedOrdered_[i]);
    }
  }

  /// Settles one shared node after another, by what each choice makes the rest cost.
  PlanDistribution run() {
    for (size_t i = 0; i < plan_.shared.size(); ++i) {
      DistributionPtr best;
      double least = 0;
      for (const DistributionPtr& option : optionsOf(*plan_.shared[i], sharedOrdered_[i])) {
        shared_.push_back(option);
        const double cost = option->cost + costOfTheRest();
        shared_.resize(i);
        if (!best || cost < least) std::tie(best, least) = std::tie(option, cost);
      }
      shared_.push_back(best);
    }
    return {shared_, optionsOf(*plan_.root, true).cheapest()};
  }

 private:
  static bool inputIsOrdered(const Node& node, bool ordered) {
    const bool passesOrder = node.as<Filter>() || node.as<Compute>() || node.as<UnionAll>() ||
                             node.as<Unnest>() || node.as<Draw>();
    return passesOrder ? ordered : readsOrder(node);
  }

  void findOrderedShared(const Node& node, bool ordered) {
    if (const auto* scan = node.as<SharedScan>(); scan && ordered)
      sharedOrdered_[scan->index] = true;
    for (const NodePtr& input : node.inputs)
      findOrderedShared(*input, inputIsOrdered(node, ordered));
  }

  double costOfTheRest() {
    double cost = 0;
    for (size_t i = shared_.size(); i < plan_.shared.size(); ++i) {
      DistributionPtr cheapest = optionsOf(*plan_.shared[i], sharedOrdered_[i]).cheapest();
      cost += cheapest->cost;
      shared_.push_back(std::move(cheapest));
    }
    return cost + optionsOf(*plan_.root, true).cheapest()->cost;
  }

  /// @param ordered  Whether the order of the node's rows can show in the result.
  Options optionsOf(const Node& node, bool ordered) {
    std::vector<Options> inputs;
    for (const NodePtr& input : node.inputs) {
      inputs.push_back(optionsOf(*input, inputIsOrdered(node, ordered)));
    }
    Options options;
    if (inputs.empty()) {
      addLeaf(node, options);
      return options;
    }
    addUnsplit(node, inputs, options);
    if (node.as<UnionAll>()) {
      if (!ordered) addSplitUnion(node, inputs, options);
    } else if (inputs.size() == 2) {
      addSplitJoins(node, inputs, options);
    } else if (node.as<Aggregate>()) {
      addSplitAggregates(node, inputs[0], options);
    } else {
      addSplitUnary(node, inputs[0], options);
    }
    return options;
  }

  // Single steps.

  DistributionPtr make(Distribution distribution, double ownCost) {
    distribution.cost = random_ ? std::uniform_real_distribution(-1.0, 1.0)(*random_) : ownCost;
    for (const DistributionPtr& input : distribution.inputs) distribution.cost += input->cost;
    return std::make_shared<const Distribution>(std::move(distribution));
  }

  DistributionPtr inPlace(const Node& node, Spread spread, std::vector<DistributionPtr> inputs) {
    std::vector<const Spread*> spreads;
    for (const DistributionPtr& input : inputs) spreads.push_back(&input->spread);
    if (inputs.empty()) spreads.push_back(&spread);
    const double work = prices_.work(node, spreads);
    return make({Method::InPlace, &node, std::move(spread), std::move(inputs)}, work);
  }

  /// @param rows  How many the first step yields on all workers together.
  DistributionPtr inTwoSteps(const Node& node, Spread spread, const DistributionPtr& input,
                             double rows) {
    const double cost = prices_.work(node, std::array{&input->spread}) +
                        prices_.exchange(node, rows, Kind::Split, spread.kind);
    return make({Method::InTwoSteps, &node, std::move(spread), {input}}, cost);
  }

  /// The cheapest way to get a node's rows, or at least one of each, to the given places.
  DistributionPtr sent(const Options& options, const Spread& to, bool repeatsMatter = true) {
    Options ways;
    for (const DistributionPtr& from : options) {
      const Kind kind = from->spread.kind;
      if (!to.isSplit() && (kind == Kind::Whole || kind == to.kind)) {
        ways.add(from);
        continue;
      }
      const Node& node = *from->node;
      const auto price = [&](double rows) { return prices_.exchange(node, rows, kind, to.kind); };
      ways.add(make({Method::Send, &node, to, {from}}, price(node.estimatedRows)));
      if (repeatsMatter) continue;
      Exprs columns;
      for (const ColumnId column : node.output) columns.push_back(plan_.ref(column));
      const auto isPlain = [](const ExprPtr& value) { return value->type.equalMeansSame(); };
      const double rows = prices_.locallyDistinct(node, columns);
      if (!columns.empty() && std::ranges::all_of(columns, isPlain) &&
          (rows < node.estimatedRows / 2 || random_)) {
        ways.add(make({Method::SendDistinct, &node, to, {from}}, price(1.2 * rows)));
      }
    }
    return ways.cheapest();
  }

  /// The ways to bring rows with equal `values` together.
  std::vector<Spread> shufflesBy(const Exprs& values) const {
    std::vector<Spread> spreads;
    for (const ExprPtr& value : values) {
      if (const auto* bounds = related_.find(value))
        spreads.push_back({Kind::Split, {{value}}, *bounds});
    }
    if (auto hashed = hashedBy(values)) spreads.push_back(std::move(*hashed));
    return spreads;
  }

  // Operators.

  void addLeaf(const Node& node, Options& options) {
    if (const auto* shared = node.as<SharedScan>()) {
      Spread spread = shared_[shared->index]->spread;
      for (const auto& [source, column] : shared->columns) {
        spread.addAlias(plan_.ref(source), plan_.ref(column));
      }
      options.add(inPlace(node, std::move(spread), {}));
      return;
    }
    const auto* scan = node.as<Scan>();
    if (!scan || prices_.storedBytes(*scan) <= static_cast<double>(options_.wholeScanBytes)) {
      options.add(inPlace(node, {Kind::Whole}, {}));
    }
    if (scan == nullptr) return;
    Spread shares{Kind::Split};
    const KeyCut& cut = options_.cuts[scan->table];
    for (const auto& [field, column] : scan->columns) {
      if (field != cut.field || cut.bounds.empty()) continue;
      shares = {Kind::Split, {{plan_.ref(column)}}, cut.bounds};
    }
    options.add(inPlace(node, std::move(shares), {}));
  }

  static bool repeatsMatter(const Node& node, size_t input) {
    return !node.as<Join>() || yieldsInput(node, input);
  }

  /// The node sees all of its inputs: on every worker, or on one.
  void addUnsplit(const Node& node, const std::vector<Options>& inputs, Options& options) {
    for (const Kind kind : {Kind::Whole, Kind::One}) {
      if (kind == Kind::Whole && !isRepeatable(node)) continue;
      std::vector<DistributionPtr> placed;
      for (size_t i = 0; i < inputs.size(); ++i) {
        placed.push_back(sent(inputs[i], {kind}, repeatsMatter(node, i)));
      }
      options.add(inPlace(node, {kind}, std::move(placed)));
    }
  }

  void addSplitUnion(const Node& node, const std::vector<Options>& inputs, Options& options) {
    std::vector<DistributionPtr> placed;
    for (const Options& input : inputs) {
      const auto split =
          std::ranges::find_if(input, [](const auto& way) { return way->spread.isSplit(); });
      placed.push_back(split != input.end() ? *split : sent(input, {Kind::Split}));
    }
    options.add(inPlace(node, {Kind::Split}, std::move(placed)));
  }

  /// The most rows that a Sort or a Limit needs from one worker.
  static std::optional<double> rowsNeeded(const Node& node) {
    if (const auto* sort = node.as<Sort>(); sort && sort->limit) return *sort->limit;
    const auto* limit = node.as<Limit>();
    if (!limit || !limit->count || *limit->count > UINT64_MAX - limit->offset) return std::nullopt;
    return limit->offset + *limit->count;
  }

  void addSplitUnary(const Node& node, const Options& inputs, Options& options) {
    if (const auto* window = node.as<Window>()) {
      for (const DistributionPtr& input : groupedBy(inputs, window->partition)) {
        options.add(inPlace(node, input->spread, {input}));
      }
    }
    for (const DistributionPtr& input : inputs) {
      if (!input->spread.isSplit()) continue;
      if (distributesOver(node, 0)) {
        Spread spread = input->spread;
        if (const auto* compute = node.as<Compute>()) {
          for (const auto& [column, value] : compute->definitions) {
            spread.addAlias(value, plan_.ref(column));
          }
        }
        options.add(inPlace(node, std::move(spread), {input}));
      } else if (const std::optional<double> rows = rowsNeeded(node)) {
        const double all = std::min(*rows * options_.shares, input->node->estimatedRows);
        options.add(inTwoSteps(node, {Kind::One}, input, all));
      }
    }
  }

  /// The ways to have rows with equal `values` on the same worker.
  Options groupedBy(const Options& inputs, const Exprs& values) {
    Options grouped;
    for (const DistributionPtr& input : inputs) {
      if (input->spread.findKeys(values)) grouped.add(input);
    }
    for (const Spread& spread : shufflesBy(values)) grouped.add(sent(inputs, spread));
    return grouped;
  }

  void addSplitAggregates(const Node& node, Options inputs, Options& options) {
    const Aggregate& aggregate = *node.as<Aggregate>();
    const Exprs values = valuesOfKeys(aggregate);
    Exprs columns;
    for (const Aggregate::Key& key : aggregate.keys) columns.push_back(plan_.ref(key.column));

    for (const DistributionPtr& input : groupedBy(inputs, values)) {
      Spread spread = input->spread;
      for (size_t i = 0; i < values.size(); ++i) spread.addAlias(values[i], columns[i]);
      options.add(inPlace(node, std::move(spread), {input}));
    }
    if (!canSplit(aggregate)) return;

    Exprs distinctArgs;
    for (const Aggregate::Function& function : aggregate.functions) {
      if (function.distinct) distinctArgs.push_back(function.args.at(0));
    }
    if (!distinctArgs.empty()) {
      for (const DistributionPtr& input : groupedBy(inputs, {distinctArgs[0]})) inputs.add(input);
    }
    std::vector<Spread> targets = shufflesBy(columns);
    targets.push_back({Kind::One});
    if (isRepeatable(node)) targets.push_back({Kind::Whole});
    for (const DistributionPtr& input : inputs) {
      if (!input->spread.isSplit()) continue;
      double rows = std::min(prices_.locallyDistinct(*input->node, values),
                             node.estimatedRows * static_cast<double>(options_.shares));
      if (!keepsDistinctValuesApart(aggregate, input->spread)) {
        Exprs apart = values;
        apart.insert(apart.end(), distinctArgs.begin(), distinctArgs.end());
        rows = prices_.locallyDistinct(*input->node, apart);
      }
      for (const Spread& target : targets) options.add(inTwoSteps(node, target, input, rows));
    }
  }

  void addSplitJoins(const Node& node, const std::vector<Options>& inputs, Options& options) {
    const std::array<Exprs, 2> keys = pairedKeys(node);
    for (size_t side = 0; side < 2; ++side) {
      const size_t other = 1 - side;
      const auto add = [&](const DistributionPtr& split, const DistributionPtr& partner) {
        std::vector placed{split, partner};
        if (side == 1) std::swap(placed[0], placed[1]);
        options.add(inPlace(node, spreadOfJoin(node, placed, keys), placed));
      };
      const auto bring = [&](const Spread& to) {
        return sent(inputs[other], to, repeatsMatter(node, other));
      };
      if (distributesOver(node, side)) {
        const DistributionPtr whole = bring({Kind::Whole});
        for (const DistributionPtr& input : inputs[side]) {
          if (input->spread.isSplit()) add(input, whole);
        }
      }
      for (const DistributionPtr& input : groupedBy(inputs[side], keys[side])) {
        const Spread wanted =
            input->spread.withKeys(keys[other], *input->spread.findKeys(keys[side]));
        add(input, bring(wanted));
        for (const DistributionPtr& partner : inputs[other]) {
          if (satisfies(partner->spread, wanted)) add(input, partner);
        }
      }
    }
  }

  static bool satisfies(const Spread& spread, const Spread& wanted) {
    return spread.bounds == wanted.bounds && spread.keys.size() == wanted.keys.size() &&
           std::ranges::all_of(std::views::iota(size_t{0}, wanted.keys.size()),
                               [&](size_t i) { return spread.hasKey(i, wanted.keys[i].front()); });
  }

  /// That of a split input whose columns come out as they went in.
  static Spread spreadOfJoin(const Node& node, const std::vector<DistributionPtr>& inputs,
                             const std::array<Exprs, 2>& keys) {
    const auto isKept = [&](size_t side) { return yieldsInput(node, side) && !pads(node, side); };
    for (size_t side = 0; side < 2; ++side) {
      Spread spread = inputs[side]->spread;
      if (!spread.isSplit() || !isKept(side)) continue;
      for (size_t i = 0; isKept(1 - side) && i < keys[side].size(); ++i) {
        spread.addAlias(keys[side][i], keys[1 - side][i]);
      }
      return spread;
    }
    return {Kind::Split};
  }

  const Plan& plan_;
  const Prices& prices_;
  const SplitOptions& options_;
  RelatedBounds related_;
  std::vector<bool> sharedOrdered_;
  std::vector<DistributionPtr> shared_;
  std::optional<std::mt19937_64> random_;
};

}  // namespace

PlanDistribution place(const Plan& plan, const Prices& prices, const SplitOptions& options) {
  return Placer(plan, prices, options).run();
}

bool keepsDistinctValuesApart(const Aggregate& aggregate, const Spread& input) {
  return std::ranges::all_of(aggregate.functions, [&](const Aggregate::Function& function) {
    Exprs values = valuesOfKeys(aggregate);
    values.insert(values.end(), function.args.begin(), function.args.end());
    return !function.distinct || input.findKeys(values);
  });
}

}  // namespace kiln::split
