#pragma once

#include "QueryEngine/Codegen/PipelineBuilder.h"

namespace kiln {

/// A hash that keeps the order of packed keys, so that rows that come in that order go through a
/// table from its start to its end. It spreads the range of the table's keys evenly over the
/// buckets. If a bucket would then stand for too many possible keys, it is an ordinary hash.
class OrderedHash {
 public:
  /// Emits the measuring of the range, where a row of the table has `key`.
  OrderedHash(PipelineBuilder& kernel, const Value& key);

  /// After that pipeline, and before `of`.
  void fit(Frame& frame, uint64_t buckets) const;
  /// A kI64 whose high bits are the bucket.
  Value of(PipelineBuilder& kernel, const Value& key) const;

 private:
  Slot least_;
  Slot span_;
  Slot factor_;  ///< 0 for an ordinary hash.
  uint64_t mostKeysInBucket_;
};

}  // namespace kiln
