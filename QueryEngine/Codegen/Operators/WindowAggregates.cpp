#include "QueryEngine/Codegen/Operators/FrameRanking.h"
#include "QueryEngine/Codegen/Operators/WindowFrame.h"
#include "QueryEngine/Codegen/Operators/WindowFunctions.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "Shared/Unsupported.h"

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
  FrameAggregates(WindowRows& rows, const Plan& plan, std::span<const FunctionsOfFrame> byFrame) {
    ProgramBuilder& builder = rows.builder();
    for (const FunctionsOfFrame& functions : byFrame) {
      frames_.push_back({WindowFrame(rows, functions[0]->frame)});
    }
    scanRowSet(builder, rows.sorted(), [&](PipelineBuilder& kernel, const Row& row) {
      GroupedRow grouped{.row = row};
      AggregateFunctions aggregates(kernel, grouped);
      aggregates.rankInFrames = [&](const AggregateInput& input) { return lookupOf(input, rows); };
      for (size_t i = 0; i < byFrame.size(); ++i) {
        for (const Window::Function* function : byFrame[i]) {
          const Aggregate::Function& call = function->call;
          frames_[i].finalizers.emplace_back(
              call.column, call.distinct || call.name == "mode"
                               ? compareValues(aggregates, *function, frames_[i].frame, rows)
                               : aggregates.add(call, plan.columns[call.column].type));
        }
      }
      storeContributions(kernel, grouped);
    });
    for (const auto& [input, ranking] : rankings_) ranking->finish(builder, rows.sorted());
    if (!running_.inputs.empty()) {
      running_.tree.emplace(builder, rows.sorted(), running_.inputs, FoldTree::Spans::Prefixes,
                            rows.partitions());
    }
    if (!moving_.inputs.empty()) {
      moving_.tree.emplace(
          builder, rows.sorted(), moving_.inputs,
          allFrames(&WindowFrame::isShort) ? FoldTree::Spans::Short : FoldTree::Spans::Any);
    }
  }

  void emit(const WindowCursor& at, Row& result) const {
    for (const Framed& each : frames_) emit(at, each, result);
  }

 private:
  struct Framed {
    WindowFrame frame;
    std::vector<std::pair<ColumnId, Finalizer>> finalizers;
  };

  bool allFrames(bool (WindowFrame::*holds)() const) const {
    return std::ranges::all_of(frames_, holds, &Framed::frame);
  }

  void emit(const WindowCursor& at, const Framed& framed, Row& result) const {
    States states(std::vector<Value>{});
    states.frame = framed.frame.spansAt(at);
    for (const RowSpan& span : states.frame) {
      std::vector<Value> part = statesOf(at, framed.frame, span);
      for (size_t i = 0; i < states.values.size(); ++i) {
        part[i] = accumulators_[i].combine(at.kernel, states[i], part[i]);
      }
      states.values = std::move(part);
    }
    for (const auto& [column, finalize] : framed.finalizers) {
      result.bind(column, LazyValue::of(finalize(at.kernel, states)));
    }
  }

  /// `count(DISTINCT)` and `mode`.
  Finalizer compareValues(AggregateFunctions& aggregates, const Window::Function& function,
                          const WindowFrame& frame, const WindowRows& rows) {
    constexpr uint64_t kMostRowsOfMode = 256;  // DuckDB's cost does not grow with the frame.
    const Aggregate::Function& call = function.call;
    const Type& type = call.args.at(0)->type;
    const bool counts = call.name == "count";
    const bool picks = !call.distinct && call.args.size() == 1 && type != TypeId::Interval &&
                       frame.hasAtMost(kMostRowsOfMode);
    if (!(counts || picks) || function.frame.exclusion != Window::Exclusion::None ||
        (type.isString() && !type.equalMeansSame())) {
      throw notSupported(call.name, call.distinct ? "(DISTINCT)" : "", " over this frame");
    }
    const AggregateInput input(aggregates, {.operands = {call.args[0]}, .filter = call.filter});
    const auto ranking = std::make_shared<FrameRanking>(
        input, rows, counts ? FrameRanking::Use::DistinctValues : FrameRanking::Use::Mode);
    rankings_.emplace_back(nullptr, ranking);
    return [ranking, counts](PipelineBuilder& kernel, const States& states) {
      return counts ? ranking->distinctValues(kernel, states.frame[0])
                    : ranking->commonest(kernel, states.frame[0]);
    };
  }

  RankLookup lookupOf(const AggregateInput& input, const WindowRows& rows) {
    if (std::ranges::count(rankings_, &input, &RankingOfInput::first) == 0) {
      int mostRows = 0;
      for (int width = NeighbourRanks::kMostRows; width >= 32; width /= 2) {
        const auto fits = [width](const Framed& each) { return each.frame.hasAtMost(width); };
        if (std::ranges::all_of(frames_, fits)) mostRows = width;
      }
      rankings_.emplace_back(&input, std::make_shared<FrameRanking>(
                                         input, rows, FrameRanking::Use::Quantiles, mostRows));
    }
    return [ranking = std::ranges::find(rankings_, &input, &RankingOfInput::first)->second](
               PipelineBuilder& kernel, const States& states, const std::vector<Value>& ranks) {
      std::vector<SqlValue> values;
      for (const Value& nth : ranks) {
        const auto find = [&] { return ranking->at(kernel, states.frame, nth); };
        if (values.empty()) {
          values.push_back(find());
          continue;
        }
        const Bool differs = nth != ranks[0];
        values.push_back(choose(kernel, differs, computeIf(differs, find), values[0]));
      }
      return values;
    };
  }

  void storeContributions(PipelineBuilder& kernel, const GroupedRow& grouped) {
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
          allFrames(&WindowFrame::isPrefix) || accumulator.kind == Accumulator::Kind::Sum ? running_
                                                                                          : moving_;
      folded.positions.push_back(i);
      folded.inputs.push_back({accumulator, cells.back().array});
    }
    buffer.append(kernel, 0, [&] { return cells; });
  }

  std::vector<Value> statesOf(const WindowCursor& at, const WindowFrame& frame,
                              const RowSpan& span) const {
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
      const std::vector<Value> earlier = frame.isPrefix() ? std::vector<Value>() : upTo(span.begin);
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

  using RankingOfInput = std::pair<const AggregateInput*, std::shared_ptr<FrameRanking>>;

  std::vector<Framed> frames_;
  std::vector<RankingOfInput> rankings_;
  std::vector<Accumulator> accumulators_;
  FoldedAccumulators running_;
  FoldedAccumulators moving_;
};

}  // namespace

WindowEmitter prepareWindowAggregates(WindowRows& rows, const Plan& plan,
                                      std::span<const FunctionsOfFrame> byFrame) {
  return [aggregates = std::make_shared<const FrameAggregates>(rows, plan, byFrame)](
             const WindowCursor& at, Row& result) { aggregates->emit(at, result); };
}

}  // namespace kiln
