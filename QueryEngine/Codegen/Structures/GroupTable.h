#pragma once

#include "QueryEngine/Codegen/Structures/GroupStates.h"
#include "QueryEngine/Codegen/Structures/RowSet.h"
#include "QueryEngine/Codegen/Tuples/KeyWords.h"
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
    bool expands = true;       ///< There may be more groups than the pipeline's source has rows.
    bool mostlyFound = false;  ///< Few rows are the first of their group.

    /// Slots after those of a hash table, for groups that are known not to be in it.
    struct List {
      Slot room;
      Slot hashedGroups;  ///< In place of `estimatedGroups`.
      bool inColumns;     ///< Few rows are folded into a group once it is listed.
    };
    std::optional<List> list;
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
  Found find(PipelineBuilder& kernel, const Key& key) const;
  /// Of a hash table.
  Found find(PipelineBuilder& kernel, const KeyWords::Words& words) const;
  /// Writes a group of one row as entry `number` of the list, and gives its slot.
  Value list(PipelineBuilder& kernel, const Value& number, const KeyWords::Words& words,
             const std::vector<Value>& values) const;
  /// Of a hash table.
  void prefetch(PipelineBuilder& kernel, const Key& key) const;
  /// Emits `find` and `accumulate`, for one of about `rows` rows. They may happen `later`.
  void add(PipelineBuilder& kernel, const Key& key, const std::vector<Value>& values,
           double rows) const;
  /// For later pipelines: the slot of a key in a hash table that has no replicas; of a
  /// missing one, an empty slot.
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
  Value slotInArray(PipelineBuilder& kernel, const Key& key) const;
  void prefetchHome(PipelineBuilder& kernel, const Value& hash) const;
  Found probe(PipelineBuilder& kernel, const KeyWords::Words& words, const Value& hash) const;
  /// Makes a slot the key's, or jumps to `taken`. Gives whether nobody had done so.
  Bool claim(PipelineBuilder& kernel, const Value& slot, const KeyWords::Words& words,
             Label taken) const;

  Shape shape_;
  bool exclusive_;  ///< No two workers share a replica.
  KeptColumns payloadColumns_;
  std::shared_ptr<Layout> layout_;
  RowLayout payload_;
  KeyWords keys_;
  std::vector<ArrayPtr> words_;  ///< Of a hash table; 0 in an empty slot.
  GroupStates states_;

  Slot replicaSlots_;
  Slot replicaMask_;
  Slot totalSlots_;
  Slot shift_;
  size_t crowded_ = 0;  ///< A counter.
};

using GroupTablePtr = std::shared_ptr<const GroupTable>;

}  // namespace kiln
