#pragma once

#include <vector>

#include "QueryEngine/Optimizer/Nodes.h"

namespace kiln::optimizer {

/// Proves that expressions raise no error on any row, which frees them to be evaluated on rows
/// that they would not have seen. Arithmetic is judged by the largest magnitudes of its operands,
/// which start from the tables' statistics and owe nothing to filters.
class ErrorProver {
 public:
  /// With `widensDelimiters`, the proofs hold whatever values stand in for a delimiter's.
  ErrorProver(const Plan& plan, Tables tables, bool widensDelimiters = false);

  bool canFail(const Expr& expr) const;
  /// Of the node's own work, not that of its inputs.
  bool canFail(const Node& node) const;
  bool canFail(const Aggregate::Function& function) const;

 private:
  struct Bound {
    double magnitude;  ///< Of the value as SQL sees it, so after a DECIMAL's scale.
    bool canFail;
  };

  Bound boundOf(const Expr& expr) const;
  double magnitudeOf(ColumnId column) const;
  double magnitudeOf(const Aggregate::Function& function) const;
  void learn(const Node& node, Tables tables);

  const Plan& plan_;
  std::vector<double> magnitudes_;  ///< By column.
};

}  // namespace kiln::optimizer
