#pragma once

#include "QueryEngine/Codegen/Structures/GroupStates.h"
#include "QueryEngine/Codegen/Structures/RowSet.h"
#include "QueryEngine/Codegen/Tuples/KeyLayout.h"
#include "QueryEngine/Codegen/Tuples/RowLayout.h"

namespace kiln {

/// A record for each group, in an array indexed by the packed key or in a hash table with linear
/// probing. A hash table that gets crowded stops its pipeline, which runs again with a larger one.
///
/// With several replicas, workers are spread over that many independent tables.
class GroupTable {
 public:
  struct Shape {
    KeyLayout keys;
    std::vector<Accumulator> accumulators;  ///< Of an array with keys: one `marksGroups`.
    bool direct = false;
    unsigned replicas = 1;
    double estimatedGroups = 0;
    uint64_t maxGroups = 0;
  };

  struct Found {
    Value slot;  ///< As kI64.
    Bool isNew;  ///< Of a hash table only.
  };

  struct Group {
    Key key;
    std::vector<Value> states;
    Row payload;
  };

  /// A table that `kernel` fills. `payload` are columns of `row` that the key determines.
  GroupTable(PipelineBuilder& kernel, Shape shape, const Row& row, const KeptColumns& payload);

  /// Of a hash table.
  static uint64_t slotsFor(double groups);

  const Shape& shape() const { return shape_; }
  const KeptColumns& payloadColumns() const { return payloadColumns_; }
  std::string kind() const;

  /// Emits the search for a group, which adds it, with the payload of the constructor's row, if it
  /// is missing.
  /// @param home  If given, from `homeOf`.
  Found find(PipelineBuilder& kernel, const Key& key, const Value& home = {}) const;
  /// A key's slot in an array, or else its hash.
  Value homeOf(PipelineBuilder& kernel, const Key& key) const;
  void prefetch(PipelineBuilder& kernel, const Value& home) const;
  /// Emits `find` and `accumulate`, for one of about `rows` rows. They may happen `later`.
  void add(PipelineBuilder& kernel, const Key& key, const std::vector<Value>& values,
           double rows) const;
  /// For later pipelines: the slot of a key in a hash table of wide keys that has no replicas; of
  /// a missing one, an empty slot.
  SqlValue slotOf(PipelineBuilder& kernel, const Key& key) const;
  /// A slot with its range.
  SqlValue numbered(const Value& slot) const;
  /// Folds a value into each accumulator.
  void accumulate(PipelineBuilder& kernel, const Value& slot,
                  const std::vector<Value>& values) const {
    states_.accumulate(kernel, slot, values);
  }

  /// The slots of all replicas, for later pipelines. The caller sets `rowAt`, using `groupAt`.
  RowSet slots() const;
  Group groupAt(PipelineBuilder& kernel, const Lazy& slot) const;

 private:
  double expectedSlots() const;
  void sizeArray(PipelineBuilder& kernel);
  void sizeHashTable(PipelineBuilder& kernel);
  Value replicaStart(PipelineBuilder& kernel) const;
  /// @param packed  Stands for the key, if that packs.
  Found probe(PipelineBuilder& kernel, const Key& key, const Value& packed,
              const Value& hash) const;
  /// Replaces a zero tag; returns the one that was there.
  Value claimTag(PipelineBuilder& kernel, const Value& address, const Value& tag) const;
  void tryPacked(PipelineBuilder& kernel, const Value& slot, const Value& tag,
                 const Variable& isNew, Label found) const;
  void tryWide(PipelineBuilder& kernel, const Value& slot, const Key& key, const Value& hash,
               const Variable& isNew, Label found) const;
  Key wideKeyAt(PipelineBuilder& kernel, const Value& slot) const;

  Shape shape_;
  bool exclusive_;  ///< No two workers share a replica.
  KeptColumns payloadColumns_;
  std::shared_ptr<Layout> layout_;
  RowLayout payload_;
  ArrayPtr tags_;                    ///< Of a hash table; 0 in an empty slot.
  std::vector<StoredPtr> keyParts_;  ///< Of one whose keys do not pack.
  GroupStates states_;

  Slot replicaSlots_;
  Slot replicaMask_;
  Slot totalSlots_;
  Slot shift_;
  size_t crowded_ = 0;  ///< A counter.
};

using GroupTablePtr = std::shared_ptr<const GroupTable>;

}  // namespace kiln
