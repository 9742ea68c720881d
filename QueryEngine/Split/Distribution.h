#pragma once

#include <memory>
#include <vector>

#include "QueryEngine/Split/Prices.h"
#include "QueryEngine/Split/Stages.h"

namespace kiln::split {

struct Distribution;
using DistributionPtr = std::shared_ptr<const Distribution>;

/// One way to get the rows of a node to the places that `spread` names.
struct Distribution {
  enum class Method : uint8_t {
    InPlace,       ///< The node runs where its inputs are.
    InTwoSteps,    ///< It runs on each share of its input, and again where those rows are sent.
    Send,          ///< The one input has the node's rows, elsewhere.
    SendDistinct,  ///< Likewise, but a worker need not send the same row twice.
  };
  Method method;
  const Node* node;
  Spread spread;
  std::vector<DistributionPtr> inputs;
  double cost = 0;  ///< With that of its inputs.
};

struct PlanDistribution {
  std::vector<DistributionPtr> shared;
  DistributionPtr root;
};

/// The cheapest way to run an optimised plan.
PlanDistribution place(const Plan& plan, const Prices& prices, const SplitOptions& options);

/// Whether the shares of an Aggregate's input have no value of a DISTINCT argument in common.
bool keepsDistinctValuesApart(const Aggregate& aggregate, const Spread& input);

}  // namespace kiln::split
