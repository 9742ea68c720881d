#include "QueryEngine/Optimizer/KeyFilters.h"

#include <utility>

#include "QueryEngine/Optimizer/Costs.h"
#include "QueryEngine/Optimizer/ErrorProver.h"
#include "QueryEngine/Optimizer/Passes.h"

namespace kiln::optimizer {
namespace {

/// A way down for a key filter.
struct Route {
  size_t input;
  ColumnId column;
  /// Dropping rows there makes the node yield other rows, padded or unmatched, in their place.
  bool altersRows = false;
};

void addJoinRoutes(const Node& node, ColumnId column, std::vector<Route>& routes) {
  const Join& join = *node.as<Join>();
  for (size_t side = 0; side < 2; ++side) {
    if (padsInput(join.kind, side) || !columnsOf(*node.inputs[side]).contains(column)) continue;
    routes.push_back({side, column});
    for (const Join::Key& key : join.keys) {
      const Expr& own = side == 0 ? *key.probe : *key.build;
      const Expr& other = side == 0 ? *key.build : *key.probe;
      if (own.isColumn() && own.column == column && other.isColumn()) {
        routes.push_back({1 - side, other.column, !ignoresUnmatched(join.kind, side)});
      }
    }
  }
}

std::vector<Route> routesOf(const Node& node, ColumnId column) {
  std::vector<Route> routes;
  if (node.as<Join>()) {
    addJoinRoutes(node, column, routes);
  } else if (const auto* aggregate = node.as<Aggregate>()) {
    const auto key = std::ranges::find(aggregate->keys, column, &Aggregate::Key::column);
    if (key != aggregate->keys.end() && key->value->isColumn()) {
      routes.push_back({0, key->value->column});
    }
  } else if (const auto* all = node.as<UnionAll>()) {
    const size_t position = std::ranges::find(all->columns, column) - all->columns.begin();
    for (size_t i = 0; position < all->columns.size() && i < all->sources.size(); ++i) {
      routes.push_back({i, all->sources[i][position]});
    }
  } else if (node.as<Filter>() || node.as<Compute>() || node.as<AsofJoin>() || node.as<Unnest>() ||
             (node.as<Sort>() && !node.as<Sort>()->limit)) {
    routes.push_back({0, column});
  }
  return routes;
}

/// The node's list of key filters, if it is a scan that defines `column`.
template <typename AnyNode>
auto* filtersFor(AnyNode& node, ColumnId column) {
  bool defines = false;
  forEachDefinition(std::as_const(node), [&](ColumnId defined) { defines |= defined == column; });
  auto* scan = node.template as<Scan>();
  auto* shared = node.template as<SharedScan>();
  auto* filters = scan ? &scan->keyFilters : (shared ? &shared->keyFilters : nullptr);
  return defines ? filters : nullptr;
}

/// Cheap tests that drop many rows rank lowest, and come first.
double rank(double cost, double selectivity) { return cost / std::max(1 - selectivity, 1e-3); }

/// A key filter on its way down.
struct Request {
  KeyFilter filter;
  double effect;  ///< Its selectivity among the rows that pass the same join's earlier keys.
  /// It has passed a node that can fail, which must not be shown rows that it would not have seen.
  bool belowRisk = false;
};
using Requests = std::vector<Request>;

/// Whether one of `requests` comes from the same key of the same join.
bool hasSource(const Requests& requests, const Request& request) {
  return std::ranges::any_of(requests, [&](const Request& other) {
    return other.filter.join == request.filter.join && other.filter.key == request.filter.key;
  });
}

/// A subtree with its key filters in place.
struct Placed {
  Estimate estimate;
  /// The effects, by join and key, of the filters from above that have thinned it.
  std::map<std::pair<uint32_t, uint32_t>, double> applied;

  bool has(const KeyFilter& filter) const { return applied.contains({filter.join, filter.key}); }
  double share() const {
    double product = 1;
    for (const auto& [source, selectivity] : applied) product *= selectivity;
    return product;
  }
};

class KeyFilterPlacer {
 public:
  KeyFilterPlacer(const Plan& plan, Tables tables, Estimator& estimator)
      : tables_(tables), errors_(plan, tables), estimator_(estimator) {}

  Placed place(Node& node, const Requests& requests) {
    Placed placed = node.as<Join>() ? placeInJoin(node, requests) : placeInOther(node, requests);
    node.estimatedRows = std::max(1.0, placed.estimate.rows * placed.share());
    return placed;
  }

 private:
  std::vector<Requests> passDown(const Node& node, const Requests& requests) const {
    std::vector<Requests> below(node.inputs.size());
    const bool risky = !requests.empty() && errors_.canFail(node);
    for (Request request : requests) {
      request.belowRisk |= risky;
      for (const Route& route : routesOf(node, request.filter.column)) {
        if (route.altersRows && request.belowRisk) continue;
        Request routed = request;
        routed.filter.column = route.column;
        if (!hasSource(below[route.input], routed)) below[route.input].push_back(routed);
      }
    }
    return below;
  }

  Placed placeInOther(Node& node, const Requests& requests) {
    const std::vector<Requests> below = passDown(node, requests);
    Placed placed;
    std::vector<Estimate> inputs;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      Placed input = place(*node.inputs[i], below[i]);
      if (i == 0) placed.applied = input.applied;
      std::erase_if(placed.applied,
                    [&](const auto& item) { return !input.applied.contains(item.first); });
      inputs.push_back(std::move(input.estimate));
    }
    if (auto* filter = node.as<Filter>()) orderConditions(filter->conditions, inputs[0]);
    placed.estimate = estimator_.estimate(node, std::move(inputs));
    if (node.inputs.empty()) install(node, requests, placed);
    return placed;
  }

  static void install(Node& node, Requests requests, Placed& placed) {
    std::erase_if(requests, [&](const Request& r) { return !filtersFor(node, r.filter.column); });
    std::ranges::stable_sort(requests, {}, [&](const Request& request) {
      const KeyProfile key = profileOf(placed.estimate.columns.at(request.filter.column));
      return rank(keyFilterCost(key), request.filter.selectivity);
    });
    for (const auto& [filter, effect, belowRisk] : requests) {
      filtersFor(node, filter.column)->push_back(filter);
      placed.applied[{filter.join, filter.key}] = effect;
    }
  }

  void orderConditions(Conditions& conditions, const Estimate& input) {
    const auto risky = std::ranges::stable_partition(
        conditions, [&](const ExprPtr& condition) { return !errors_.canFail(*condition); });
    std::map<ExprPtr, double> ranks;
    for (const ExprPtr& condition : std::ranges::subrange(conditions.begin(), risky.begin())) {
      ranks[condition] =
          rank(evaluationCost(*condition, input), estimator_.selectivity({condition}, input));
    }
    std::ranges::stable_sort(conditions.begin(), risky.begin(), {},
                             [&](const ExprPtr& condition) { return ranks.at(condition); });
  }

  Placed placeInJoin(Node& node, const Requests& requests) {
    const Join& join = *node.as<Join>();
    std::vector<Requests> below = passDown(node, requests);
    const bool isFree = needsNoBuild(node);
    if (isFree) below[1].clear();
    Placed build = place(*node.inputs[1], below[1]);
    if (!isFree && ignoresUnmatched(join.kind, 0)) {
      addOwnRequests(node, build, below[1], below[0]);
    }
    Placed probe = place(*node.inputs[0], below[0]);

    Placed placed;
    if (ignoresUnmatched(join.kind, 1)) placed.applied.merge(probe.applied);
    if (ignoresUnmatched(join.kind, 0)) placed.applied.merge(build.applied);
    std::erase_if(placed.applied, [&](const auto& item) { return item.first.first == join.id; });
    placed.estimate =
        estimator_.estimate(node, {std::move(probe.estimate), std::move(build.estimate)});
    return placed;
  }

  /// Such a build side is best left whole.
  bool needsNoBuild(const Node& node) const {
    const Join& join = *node.as<Join>();
    if (join.keys.size() != 1 || !join.keys[0].build->isColumn()) return false;
    const Column* key = scannedColumn(*node.inputs[1], join.keys[0].build->column, tables_);
    return key != nullptr && ignoresUnmatched(join.kind, 1) && join.kind != JoinKind::RightSemi &&
           isIndexed(*key);
  }

  void addOwnRequests(const Node& node, const Placed& build, const Requests& sentToBuild,
                      Requests& requests) {
    const Join& join = *node.as<Join>();
    const Estimate probe = estimator_.estimate(*node.inputs[0]);
    if (node.inputs[1]->estimatedRows > 2 * probe.baseRows) return;
    // The columns of one key are seldom independent: together they keep at least what matches.
    const double matching =
        estimator_.matches(Join{.keys = join.keys}, probe, build.estimate).probeShare *
        build.share();
    double left = 1;
    for (uint32_t i = 0; i < join.keys.size(); ++i) {
      const Join::Key& key = join.keys[i];
      if (key.nullSafe || !key.probe->isColumn()) continue;
      // A filter from above that has thinned this very key is contained in the new one.
      Requests contained = sentToBuild;
      std::erase_if(contained, [&](const Request& request) {
        return !key.build->isColumn() || request.filter.column != key.build->column ||
               !build.has(request.filter);
      });
      const double share = selectivity(key, probe, build, contained);
      if (share > kMaxKeyFilterSelectivity) continue;
      std::erase_if(requests,
                    [&](const Request& request) { return hasSource(contained, request); });
      const double effect = std::clamp(matching / left, share, 1.0);
      left *= effect;
      requests.push_back({{join.id, i, key.probe->column, share}, effect});
    }
  }

  double selectivity(const Join::Key& key, const Estimate& probe, const Placed& build,
                     const Requests& onKey) {
    double keyShare = 1;
    for (const Request& request : onKey) keyShare *= request.effect;
    const ColumnEstimate built = estimator_.estimate(key.build, build.estimate);
    const double distinct = thinned(built.distinct, build.estimate.rows, build.share() / keyShare);
    return distinct * keyShare /
           std::max(built.domain, domainBeside(probe.columns.at(key.probe->column), built));
  }

  Tables tables_;
  ErrorProver errors_;
  Estimator& estimator_;
};

}  // namespace

bool reachesScan(const Node& node, ColumnId column) {
  return filtersFor(node, column) != nullptr ||
         std::ranges::any_of(routesOf(node, column), [&](const Route& route) {
           return reachesScan(*node.inputs[route.input], route.column);
         });
}

void placeKeyFilters(Plan& plan, Tables tables, Estimator& estimator) {
  KeyFilterPlacer placer(plan, tables, estimator);
  forEachTree(plan, [&](NodePtr& tree) { placer.place(*tree, {}); });
}

}  // namespace kiln::optimizer
