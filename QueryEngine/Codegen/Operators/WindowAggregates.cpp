#include "QueryEngine/Codegen/Operators/AggregateFunctions.h"
#include "QueryEngine/Codegen/Operators/WindowFrame.h"
#include "QueryEngine/Codegen/Operators/WindowFunctions.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

// Aggregates over frames have the accumulators that they have in a grouping. An integer sum is the
// difference of two running totals. A float sum is not: a huge value, or a NaN, would spoil the
// frames that come after it.

namespace kiln {
namespace {

bool countsEveryRow(const Accumulator& accumulator) {
  return accumulator.kind == Accumulator::Kind::Sum && accumulator.neverZero &&
         accumulator.range.min == 1 && accumulator.range.max == 1;
}

IrType contributionType(const Accumulator& accumulator) {
  const bool fitsByte =
      accumulator.kind == Accumulator::Kind::Sum && Range{0, UINT8_MAX}.contains(accumulator.range);
  return fitsByte ? kI8 : accumulator.typeFor(1);
}

/// The accumulators that one tree folds.
struct FoldedAccumulators {
  std::vector<size_t> positions;
  std::vector<FoldTree::Input> inputs;
  std::optional<FoldTree> tree;
};

class FrameAggregates {
 public:
  FrameAggregates(WindowRows& rows, const Plan& plan,
                  const std::vector<const Window::Function*>& functions)
      : frame_(rows, functions[0]->frame) {
    ProgramBuilder& builder = rows.builder();
    scanRowSet(builder, rows.sorted(), [&](Kernel& kernel, const Row& row) {
      GroupedRow grouped{.row = row};
      AggregateFunctions aggregates(kernel, grouped);
      for (const Window::Function* function : functions) {
        const Aggregate::Function& call = function->call;
        if (call.distinct) throw UnsupportedError(concat(call.name, "(DISTINCT) over a frame"));
        finalizers_.emplace_back(call.column, aggregates.add(call, plan.columns[call.column].type));
      }
      storeContributions(kernel, grouped);
    });
    if (!running_.inputs.empty()) {
      running_.tree.emplace(builder, rows.sorted(), running_.inputs, FoldTree::Spans::Prefixes,
                            rows.partitions());
    }
    if (!moving_.inputs.empty()) {
      moving_.tree.emplace(builder, rows.sorted(), moving_.inputs, FoldTree::Spans::Any);
    }
  }

  void emit(const WindowCursor& at, Row& result) const {
    std::vector<Value> states;
    for (const RowSpan& span : frame_.spansAt(at)) {
      std::vector<Value> part = statesOf(at, span);
      for (size_t i = 0; i < states.size(); ++i) {
        part[i] = accumulators_[i].combine(at.kernel, states[i], part[i]);
      }
      states = std::move(part);
    }
    for (const auto& [column, finalize] : finalizers_) {
      result.bind(column, LazyValue::of(finalize(at.kernel, states)));
    }
  }

 private:
  void storeContributions(Kernel& kernel, const GroupedRow& grouped) {
    kernel.describe("store what each row adds to its frames");
    accumulators_ = grouped.accumulators;
    RowBuffer buffer(kernel, grouped.row, {});
    std::vector<Cell> cells;
    for (size_t i = 0; i < accumulators_.size(); ++i) {
      const Accumulator& accumulator = accumulators_[i];
      if (countsEveryRow(accumulator)) continue;
      const IrType type = contributionType(accumulator);
      cells.push_back(
          {buffer.layout().addArray(type), accumulator.convert(grouped.contributions[i], type)});
      FoldedAccumulators& folded =
          frame_.isPrefix() || accumulator.kind == Accumulator::Kind::Sum ? running_ : moving_;
      folded.positions.push_back(i);
      folded.inputs.push_back({accumulator, cells.back().array});
    }
    buffer.append(kernel, 0, [&] { return cells; });
  }

  std::vector<Value> statesOf(const WindowCursor& at, const RowSpan& span) const {
    std::vector<Value> states(accumulators_.size());
    for (size_t i = 0; i < states.size(); ++i) {
      if (countsEveryRow(accumulators_[i])) {
        states[i] = (span.end - span.begin).to(accumulators_[i].type);
      }
    }
    if (running_.tree) {
      const auto upTo = [&](const Value& end) {
        return running_.tree->fold(at.kernel, {at.partition.begin, end});
      };
      const std::vector<Value> totals = upTo(span.end);
      const std::vector<Value> earlier =
          frame_.isPrefix() ? std::vector<Value>() : upTo(span.begin);
      for (size_t i = 0; i < totals.size(); ++i) {
        states[running_.positions[i]] = earlier.empty() ? totals[i] : totals[i] - earlier[i];
      }
    }
    if (moving_.tree) {
      const std::vector<Value> folds = moving_.tree->fold(at.kernel, span);
      for (size_t i = 0; i < folds.size(); ++i) states[moving_.positions[i]] = folds[i];
    }
    return states;
  }

  WindowFrame frame_;
  std::vector<Accumulator> accumulators_;
  std::vector<std::pair<ColumnId, Finalizer>> finalizers_;
  FoldedAccumulators running_;
  FoldedAccumulators moving_;
};

}  // namespace

WindowEmitter prepareWindowAggregates(WindowRows& rows, const Plan& plan,
                                      const std::vector<const Window::Function*>& functions) {
  return [aggregates = std::make_shared<const FrameAggregates>(rows, plan, functions)](
             const WindowCursor& at, Row& result) { aggregates->emit(at, result); };
}

}  // namespace kiln
