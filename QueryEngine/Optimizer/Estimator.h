#pragma once

#include <map>
#include <optional>

#include "QueryEngine/Optimizer/Nodes.h"
#include "QueryEngine/Optimizer/Sampler.h"

namespace kiln::optimizer {

struct ColumnEstimate {
  double distinct = 1;
  /// How many values those were drawn from. A filter on another column leaves it as it is, which
  /// is how a filtered dimension comes to thin the table that joins it.
  double domain = 1;
  const Column* base = nullptr;  ///< The table's column that the values come from.
  const Scan* scan = nullptr;    ///< Set while a sample of that scan's rows stands for them.
  /// Strings that are taken out of others, or rounded floats: `distinct` is then only a bound.
  bool isExtracted = false;
  /// The share of its table's rows, all in one run, that a join on a sorted key can have matched.
  double matchedRun = 1;

  struct Spread {
    double mean;
    double deviation;
  };
  std::optional<Spread> spread;  ///< Of a sum or a count, which is about normally distributed.
};

/// A node's rows, were there no key filters.
struct Estimate {
  double rows = 1;
  /// Of the largest table in it, which bounds the combinations that a key of several columns has.
  double baseRows = 1;
  std::map<ColumnId, ColumnEstimate> columns;
};

/// How two inputs match on a join's keys and conditions.
struct Matches {
  double pairs;
  double probeShare;  ///< Of the probe rows, those with a match.
  double buildShare;
};

/// The rows that a join of this kind yields.
double joinedRows(JoinKind kind, const Matches& matches, double probeRows, double buildRows);

/// The distinct values left of `distinct` in `rows` when a random `share` of the rows is kept.
double thinned(double distinct, double rows, double share);

/// The domain of `key` as a join with `other` sees it. If that is a run of a sorted table, such as
/// a year of a calendar, the values that `key` skips count too.
double domainBeside(const ColumnEstimate& key, const ColumnEstimate& other);

/// The number of values of a key of several columns that joins two tables. Such a key usually
/// identifies the rows of the smaller, unless the larger has values that the smaller lacks, as
/// sales have beside their returns.
class CompoundKey {
 public:
  CompoundKey(double baseRowsA, double baseRowsB) : rowsA_(baseRowsA), rowsB_(baseRowsB) {}

  void add(double domain, const ColumnEstimate& a, const ColumnEstimate& b);
  /// The combinations of its columns' values.
  double product() const { return product_; }
  double domain() const;

 private:
  double rowsA_;
  double rowsB_;
  double product_ = 1;
  double largest_ = 1;
  bool isOfLarger_ = false;
};

/// Estimates row counts from statistics and samples. While one is in use, shared nodes must keep
/// their positions.
class Estimator {
 public:
  Estimator(const Plan& plan, Tables tables) : plan_(plan), tables_(tables) {}

  Estimate estimate(const Node& node);
  /// Given the estimates of the node's inputs.
  Estimate estimate(const Node& node, std::vector<Estimate> inputs);

  ColumnEstimate estimate(const ExprPtr& expr, const Estimate& input);

  /// The share of the input's rows for which all are TRUE.
  double selectivity(const Conditions& conditions, const Estimate& input);

  Matches matches(const Join& join, const Estimate& probe, const Estimate& build);

 private:
  Estimate ofScan(const Scan& scan) const;
  Estimate ofSharedScan(const SharedScan& scan);
  Estimate ofFilter(const Filter& filter, Estimate input);
  Estimate ofAggregate(const Aggregate& aggregate, const Estimate& input);
  Estimate ofJoin(const Node& node, Estimate probe, Estimate build);
  std::optional<ColumnEstimate::Spread> spreadOf(const Aggregate::Function& function,
                                                 const Estimate& input, double groupRows);

  const Sample* sample(const ExprPtr& expr, const Estimate& input);
  double sampledSelectivity(const Conditions& conditions, const Estimate& input);
  double guessedSelectivity(const ExprPtr& condition, const Estimate& input);

  const Plan& plan_;
  Tables tables_;
  Sampler sampler_;
  std::map<size_t, Estimate> shared_;
};

}  // namespace kiln::optimizer
