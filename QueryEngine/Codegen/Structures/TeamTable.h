#pragma once

#include "QueryEngine/Codegen/Structures/GroupTable.h"

namespace kiln {

/// Groups in the fast memory of a team of workers, which go into a `GroupTable` after the loop.
///
/// It has a slot for each of that table's, or else is a cache: the first group to reach one of
/// its two slots keeps it, which is likely to be a common one, and the rows of others go to the
/// table.
class TeamTable {
 public:
  struct Size {
    uint64_t slots;  ///< Of a cache, a power of two.
    bool isCache;
  };

  /// How many slots fit. 0 if the accumulators cannot be kept there.
  static uint64_t mostSlots(PipelineBuilder& kernel, const Flow& flow,
                            const std::vector<Accumulator>& accumulators, bool isCache);

  /// Emits the folding of a row's `values` into the group at `slot` of `table`, which has no
  /// replicas.
  static void accumulate(PipelineBuilder& kernel, const Flow& flow, const GroupTablePtr& table,
                         Size size, const Value& slot, const std::vector<Value>& values);

 private:
  TeamTable(PipelineBuilder& kernel, const Flow& flow, const GroupTablePtr& table, Size size);

  /// Adds an array with an element for each slot, and gives its offset.
  size_t addArray(int elementBytes);
  Value element(size_t array, int elementBytes, const Value& index) const;
  void fold(const Value& index, const std::vector<Value>& values) const;
  std::vector<Value> load(const Value& index) const;
  void flush() const;

  PipelineBuilder* kernel_;
  GroupTablePtr table_;
  Size size_;
  std::vector<IrType> types_;
  /// For each accumulator. A sum has an array for each 32 bits, which teams add quickly.
  std::vector<std::vector<size_t>> arrays_;
  size_t tags_ = 0;  ///< Of a cache: a slot of the table, plus 1.
  size_t bytes_ = 0;
  Value memory_;
};

}  // namespace kiln
