#pragma once

#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/Operators/Aggregates/GroupOrder.h"

namespace kiln {

/// Finds the values at given ranks, from 0, within each group.
///
/// Where groups are large, each first gets a histogram. That is the whole answer if a bucket holds
/// one value; else only the buckets that hold a wanted rank are sorted. Elsewhere all rows are.
class Ranking {
 public:
  /// Emits kI64 ranks for a group of `count` (kI64) values, which are at least one.
  using Ranks = std::function<std::vector<Value>(PipelineBuilder&, const Value& count)>;

  /// Emits the collection of the input's value.
  explicit Ranking(const AggregateInput& input);

  void want(Ranks ranks) { wanted_.push_back(std::move(ranks)); }
  /// Adds the steps after the input's pipeline. No more ranks may be wanted then.
  void finish();

  /// `ranks` are some of the wanted ones.
  std::vector<SqlValue> at(PipelineBuilder& kernel, const Key& group,
                           const std::vector<Value>& ranks) const;

 private:
  /// Where a rank falls in a histogram.
  struct Place {
    Value bucket;
    Value unsorted;  ///< The group's values in earlier buckets that were left out of the sort.
  };

  void chooseBuckets(const AggregateInput& input);
  void countInHistogram(const AggregateInput& input, const Flow& flow);
  void markWantedBuckets();
  void sortMarkedBuckets();

  SqlValue numberOf(PipelineBuilder& kernel, const Key& group) const;
  Value bucketOf(PipelineBuilder& kernel, const SqlValue& value) const;
  Value slotOf(PipelineBuilder& kernel, const SqlValue& group, const Value& bucket) const;
  Value countAt(PipelineBuilder& kernel, const Value& slot) const;
  void forEachBucket(PipelineBuilder& kernel, const SqlValue& group,
                     FunctionRef<void(const Value& slot)> visit) const;
  std::vector<Place> locate(PipelineBuilder& kernel, const SqlValue& group,
                            const std::vector<Value>& ranks) const;

  ProgramBuilder& builder_;
  KeyLayout groups_;
  Facts facts_;
  double estimatedRows_;
  std::vector<Ranks> wanted_;

  uint64_t buckets_ = 0;  ///< Of each group; 0 for no histogram.
  int shift_ = 0;         ///< An integer's bucket is its distance from the least, shifted by this.
  double floatOrigin_ = 0;
  double floatScale_ = 0;
  bool isExact_ = false;  ///< A bucket holds one value.

  GroupTablePtr histogram_;
  RowSet rows_;     ///< Each row's group and value, unless `isExact_`.
  ArrayPtr marks_;  ///< For each bucket of each group: whether it is sorted.
  GroupOrder sorted_;
};

}  // namespace kiln
