#pragma once

#include <set>
#include <unordered_map>

#include "QueryEngine/Optimizer/Estimator.h"
#include "QueryEngine/Split/Spread.h"

namespace kiln::split {

/// By `Join::id`.
std::set<uint32_t> joinsIn(const Node& tree);

/// Estimates the time of work and of exchanges, in the unit of Optimizer/Costs.h.
class Prices {
 public:
  /// Of one more stage, however little it does: some milliseconds.
  static constexpr double kStage = 9e7;

  Prices(const Plan& plan, optimizer::Tables tables, size_t shares);

  /// Of the node's own work, if its inputs are spread like this. A leaf has its own spread there.
  double work(const Node& node, std::span<const Spread* const> inputs) const;

  /// Of a stage that sends `rows` of the node's columns from and to such places, and of bringing
  /// it the key filters of later stages.
  double exchange(const Node& node, double rows, Spread::Kind from, Spread::Kind to) const;

  /// How many rows are left if each worker keeps one for each combination of `values`.
  double locallyDistinct(const Node& node, const std::vector<ExprPtr>& values) const;

  /// Whether a key filter that takes a stage of its own saves more than that.
  /// @param scanRows  Those that it would test.
  bool isWorthSending(const KeyFilter& filter, double scanRows, double buildRows) const;

  /// Of the columns that a scan reads, as they are stored.
  double storedBytes(const Scan& scan) const;

 private:
  const optimizer::Estimate& learn(const Node& node);
  double ownWork(const Node& node) const;
  double buildWork(const Node& node) const;
  double rowBytes(const Node& node) const;
  double keyFiltersFromAbove(const Node& tree) const;
  double savedBy(const KeyFilter& filter, double scanRows) const;
  static double sendingKeys(double rows);

  const Plan& plan_;
  optimizer::Tables tables_;
  double shares_;
  mutable optimizer::Estimator estimator_;
  std::unordered_map<const Node*, optimizer::Estimate> estimates_;
  std::unordered_map<uint32_t, const Node*> buildSides_;  ///< By `Join::id`.
  mutable std::unordered_map<const Node*, double> keyFilterPrices_;
};

}  // namespace kiln::split
