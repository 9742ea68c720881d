#pragma once

#include "QueryEngine/Codegen/Structures/KeySet.h"
#include "QueryEngine/Codegen/Structures/RowSet.h"
#include "QueryEngine/Codegen/Tuples/KeyLayout.h"
#include "QueryEngine/Codegen/Tuples/RowLayout.h"

namespace kiln {

/// One row of a join's build side, and what the join needs of its table.
struct BuildRow {
  const Row& row;
  Key key;
  Lazy keyColumn;  ///< If the key is one plain column.
  KeptColumns payload;
  double estimatedRows;
  double estimatedProbes;
  double estimatedMatches;
  bool unique;     ///< No two rows have equal keys, or one of them is as good as all.
  bool mayRepeat;  ///< Rows may have equal keys.
  bool markable;   ///< Probes mark the rows that they match, for a later scan.
  std::vector<size_t> wantedKeySets;  ///< Positions in `key`.
  uint64_t maxBitmapBits;
};

/// The build side of a join. An entry is the number of one of its rows.
class JoinTable {
 public:
  virtual ~JoinTable() = default;

  /// Such as "bitmap", for people.
  virtual std::string kind() const = 0;
  /// Whether a key has at most one entry.
  virtual bool unique() const = 0;
  virtual uint64_t maxEntries() const = 0;

  /// Adds the pipelines that must run between the build side's and the first probe.
  virtual void finish(ProgramBuilder& /*builder*/) {}

  /// Emits `body` for each entry, as kI64, whose key equals `key`; NULL equals NULL here.
  /// @param progress  If given, a kI64 that starts as kNotStarted. When `body` leaves by a jump,
  ///        the same code can run again and goes on with the next entry.
  virtual void forEachEntry(PipelineBuilder& kernel, const Key& key,
                            FunctionRef<void(const Value&)> body,
                            const Variable* progress) const = 0;
  static constexpr int kNotStarted = -1;

  /// Gives a probe's key, or jumps to the label if nothing can match.
  using KeyOf = FunctionRef<Key(Label none)>;
  /// Emits `probe`; if that pays, `later`, when the memory that it will search has arrived.
  virtual void afterPrefetch(PipelineBuilder& /*kernel*/, KeyOf /*keyOf*/,
                             FunctionRef<void()> probe) const {
    probe();
  }

  virtual Row rowAt(const Lazy& entry) const = 0;

  /// After `finish`: the values of one key, if they were wanted and could be had.
  const KeySet* keySet(size_t position) const {
    const auto found = keySets_.find(position);
    return found == keySets_.end() ? nullptr : &found->second;
  }

 protected:
  void addKeySet(size_t position, const KeySet& set) { keySets_.emplace(position, set); }

 private:
  std::map<size_t, KeySet> keySets_;
};

/// A table that can also be marked and scanned.
class MarkableJoinTable : public JoinTable {
 public:
  /// After `finish`.
  virtual Slot entryCount() const = 0;
  /// Marks an entry, and tells whether it probably was marked before. True is certain.
  Bool mark(PipelineBuilder& kernel, const Value& entry) const;
  RowSet rowsMarked(bool marked) const;

 protected:
  /// In `finish`, if probes are to mark.
  /// @param entries  Has a position for each.
  void addMarks(ProgramBuilder& builder, RowSet entries);

 private:
  RowSet entries_;
  Slot marks_;
};

/// Whether a table column's values lead to their rows without a build.
bool locatesRows(const Column& column);

/// The table's own rows, found through `key`, a column that `locatesRows`. Nothing is built.
std::unique_ptr<JoinTable> makePositionalTable(ProgramBuilder& builder, const ColumnPtr& key,
                                               std::map<ColumnId, StoredPtr> columns);

/// Each emits the insertion of `build` into a new table. The first, a bitmap with arrays beside it,
/// does nothing and returns null unless keys are unique and dense.
std::unique_ptr<JoinTable> tryBuildDirectTable(PipelineBuilder& kernel, const BuildRow& build);
std::unique_ptr<MarkableJoinTable> buildChainedTable(PipelineBuilder& kernel,
                                                     const BuildRow& build);

}  // namespace kiln
