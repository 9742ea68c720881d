#pragma once

#include "QueryEngine/Codegen/Operators/Query.h"
#include "QueryEngine/Codegen/Operators/RangeJoin.h"

namespace kiln {

/// A join whose build side has been generated, ready for probes.
class BuiltJoin {
 public:
  /// Generates the pipelines of the build side.
  BuiltJoin(Query& query, const Node& node, const Join& join);

  const JoinTable& table() const { return *table_; }
  /// Of a join that yields build rows.
  const MarkableJoinTable& markableTable() const { return *markable_; }
  /// Whether equal keys are all that a match takes.
  bool hasNoConditions() const { return join_.conditions.empty(); }
  /// The columns of the build side that are used above the join.
  const std::vector<ColumnId>& buildOutput() const { return buildOutput_; }

  /// `produce` for the probe side, which prefetches what its rows will search.
  void produceProbes(Query& query, const Node& probes, Consumer consume) const;

  /// Emits `body` for each match of `probe`, with the two rows as one and the entry.
  /// @param progress  See `JoinTable::forEachEntry`.
  void forEachMatch(PipelineBuilder& kernel, const Row& probe,
                    FunctionRef<void(const Row&, const Value& entry)> body,
                    const Variable* progress = nullptr) const;

  /// Emits `consume` for a joined row; if that pays, `later`, when the columns that the build side
  /// left in large tables have arrived.
  void consumeJoined(PipelineBuilder& kernel, const Row& row, Consumer consume) const;

  /// The mark of a probe row in a Mark join.
  SqlValue mark(PipelineBuilder& kernel, const Row& probe) const;

 private:
  /// `x IN (subquery)` with nothing else to match is a search for x, and two facts about the rest.
  void takeMarkAsKey(const std::vector<ColumnId>& buildColumns);
  Key keyOf(PipelineBuilder& kernel, const Row& probe, Label none) const;
  bool tryPositional(Query& query, const Node& build);
  void insert(Query& query, PipelineBuilder& kernel, const Row& row, const Node& node);

  Join join_;
  double estimatedRows_;
  std::vector<ColumnId> buildOutput_;
  std::vector<ColumnId> buildTested_;
  std::vector<RangeBound> bounds_;  ///< If the table is searched by them.
  bool markIsKey_ = false;
  Bitmap markFacts_;
  std::shared_ptr<JoinTable> table_;
  const MarkableJoinTable* markable_ = nullptr;
  std::string description_;
};

}  // namespace kiln
