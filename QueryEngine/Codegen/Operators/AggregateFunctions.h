#pragma once

#include "QueryEngine/Codegen/Structures/FoldTree.h"
#include "QueryEngine/Codegen/Structures/Grouping.h"
#include "QueryEngine/Plan/Plan.h"

namespace kiln {

/// What a later kernel knows of one group.
struct States {
  States(std::vector<Value> accumulated, Key compared = {})
      : values(std::move(accumulated)), key(std::move(compared)) {}

  const Value& operator[](size_t accumulator) const { return values[accumulator]; }

  std::vector<Value> values;
  Key key;
  std::vector<RowSpan> frame;  ///< In a window, which has no key.
};

/// Emits an aggregate's value from the states of its group.
using Finalizer = std::function<SqlValue(PipelineBuilder&, const States&)>;

/// Each adds steps to the program. Call them in order after the grouping's pipeline is generated,
/// and before any finalizer.
using LaterSteps = std::vector<std::function<void()>>;

class AggregateInput;

/// Emits the values of a group that have these kI64 ranks, from 0.
using RankLookup = std::function<std::vector<SqlValue>(PipelineBuilder&, const States&,
                                                       const std::vector<Value>& ranks)>;

/// Breaks aggregate functions down into accumulators, which it adds to `grouped` with the row's
/// contributions. Functions of one argument share them: avg(x) costs nothing beside sum(x).
class AggregateFunctions {
 public:
  /// @param later  Without it, functions that need more than accumulators are unsupported.
  AggregateFunctions(PipelineBuilder& kernel, GroupedRow& grouped, LaterSteps* later = nullptr);
  ~AggregateFunctions();

  /// @throws UnsupportedError  Kiln lacks the function, or lacks it for that type.
  Finalizer add(const Aggregate::Function& function, const Type& resultType);

  /// Set by a window, whose groups overlap: it is then asked for the ranks that quantiles need.
  std::function<RankLookup(const AggregateInput&)> rankInFrames;

 private:
  friend class AggregateInput;

  PipelineBuilder& kernel_;
  GroupedRow& grouped_;
  LaterSteps* later_;
  std::vector<std::unique_ptr<AggregateInput>> inputs_;
  std::optional<size_t> rowCount_;
};

}  // namespace kiln
