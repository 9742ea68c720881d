#pragma once

#include <limits>
#include <span>

#include "QueryEngine/Optimizer/Estimator.h"

// The cost model. Its unit is the time to scan one narrow value, and its ratios are a large GPU's,
// which a CPU's resemble: access in order is nearly free, and random access is not.

namespace kiln::optimizer {

/// A key filter that passes more than this is not worth its test.
inline constexpr double kMaxKeyFilterSelectivity = 0.7;

/// Of a row that passes a scan's first phase, whose columns are then fetched.
inline constexpr double kRowCost = 8;
/// Of a row that enters a join or an aggregate about which nothing more is known.
inline constexpr double kOperatorCost = 16;

/// Of evaluating `expr` for one row.
double evaluationCost(const Expr& expr, const Estimate& input);

/// What matters to costs about one key on one side of a join.
struct KeyProfile {
  double distinct = 1;
  double domain = 1;
  /// The length of an array that it can index: infinite unless it is a dense integer.
  double span = std::numeric_limits<double>::infinity();
  bool unique = false;
  bool ordered = false;     ///< The side's rows come in its order.
  bool filterable = false;  ///< A key filter on it reaches the scan that feeds the side's pipeline.
};

/// The members that follow from an estimate alone.
KeyProfile profileOf(const ColumnEstimate& column);

/// Of testing one row with a key filter.
double keyFilterCost(const KeyProfile& probe);

/// The work of a subtree.
struct Work {
  double rows = 1;
  double fixed = 0;
  double flowing = 0;  ///< What shrinks in step with the rows of its last pipeline's scan.
  double tested = 0;   ///< The rows of that scan which one more key filter would test.

  double total() const { return fixed + flowing; }
};

struct KeyPair {
  KeyProfile probe;
  KeyProfile build;
};

struct JoinShape {
  JoinKind kind;
  std::span<const KeyPair> keys;
  bool hasConditions;
  double rows;  ///< Of the result.
};

/// Of a join that builds a structure, and sends key filters where they pay.
Work joinWork(const JoinShape& join, const Work& probe, const Work& build);

/// Of a join that finds rows in an indexed table and then spends `filterCost` on each.
Work lookupWork(const JoinShape& join, const Work& probe, const KeyPair& key, double filterCost);

}  // namespace kiln::optimizer
