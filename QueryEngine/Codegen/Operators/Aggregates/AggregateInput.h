#pragma once

#include "QueryEngine/Codegen/Operators/Aggregates/AggregateDefinition.h"
#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Structures/DoubleSum.h"

namespace kiln {

class Ranking;

/// The arguments of some aggregates, after their FILTER and DISTINCT, and their accumulators.
class AggregateInput {
 public:
  struct Source {
    std::vector<ExprPtr> operands;
    ExprPtr order;   ///< A call of `kSortKeyFunction`, or null.
    ExprPtr filter;  ///< May be null.
    bool distinct = false;
    bool keepsNull = false;

    bool operator==(const Source& other) const;
  };
  /// Reads a float sum from a group's states.
  using FloatTotal = std::function<DoubleSum(PipelineBuilder&, const States&)>;

  AggregateInput(AggregateFunctions& functions, Source source);

  const Source& source() const { return source_; }
  PipelineBuilder& kernel() const { return functions_.kernel_; }
  const GroupedRow& grouped() const { return functions_.grouped_; }
  uint64_t maxRows() const { return grouped().row.flow.maxRows; }
  uint64_t maxGroupRows() const { return std::min(maxRows(), grouped().maxGroupRows); }

  /// Whether this row counts: it passes the FILTER, repeats no other, and has no NULL operand.
  const Bool& counts() const { return counts_; }
  /// Arbitrary in a row that does not count.
  const SqlValue& value(size_t operand = 0) const { return values_[operand]; }
  /// The first operand before it was read.
  const Lazy& unread() const { return unread_; }
  /// The keys of the ORDER BY.
  std::vector<SortKey> order() const;
  /// The number of the row in its source, which decides between rows that tie.
  SqlValue position() const { return grouped().row.flow.position->read(kernel()); }

  /// The position of the accumulator that `name` stands for, which is added if it is new.
  size_t accumulate(std::string_view name, Accumulator accumulator,
                    FunctionRef<Value()> contribution);
  size_t count();
  /// `name` stands for the sum, which is added if it is new.
  FloatTotal floatSum(std::string_view name, FunctionRef<DoubleSum()> contribution);
  /// Of a float operand.
  FloatTotal floatSum(size_t operand = 0);

  /// Makes the result NULL for a group with no row that counts.
  Finalizer nullIfEmpty(Finalizer finalize);

  /// Emits `body` for a row that counts. It gets the flow of such rows.
  void ifCounts(FunctionRef<void(const Flow&)> body) const;
  /// Has `step` called once this pipeline is generated.
  void addLater(const AggregateCall& call, std::function<void()> step) const;

  /// Whether the groups are the frames of a window.
  bool isInFrames() const { return functions_.rankInFrames != nullptr; }
  RankLookup rankInFrames() const { return functions_.rankInFrames(*this); }

  /// What the quantiles of this input share.
  std::shared_ptr<Ranking> ranking;

 private:
  void dropRepeats();

  AggregateFunctions& functions_;
  Source source_;
  Lazy unread_;
  std::vector<SqlValue> values_;
  Bool counts_;
  std::map<std::string, size_t, std::less<>> named_;
};

}  // namespace kiln
