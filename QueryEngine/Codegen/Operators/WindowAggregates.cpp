#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/Operators/WindowFrame.h"
#include "QueryEngine/Codegen/Operators/WindowFunctions.h"
#include "QueryEngine/Codegen/Structures/RankTree.h"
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

/// The argument of some quantiles, which is sorted once and then found by rank in frames. Or that
/// of a distinct count: a row's rank is then 1 past the last one before it that has its value.
class FrameRanking {
 public:
  /// Emits the collection of the input's value.
  FrameRanking(const AggregateInput& input, const WindowRows& rows, bool countsValues)
      : countsValues_(countsValues) {
    PipelineBuilder& kernel = input.kernel();
    const SqlValue value = input.value().nullIf(!input.counts());
    RowBuffer buffer(kernel, input.grouped().row, {});
    values_ = buffer.layout().add(value.facts);
    SortWords words(kernel, buffer.layout());
    if (const RowMarks* partitions = rows.partitions()) {
      // Ranks that lie together keep the searches of one partition within the cache.
      const Value number = partitions->before(kernel, input.position().bits.to(kI64) + 1) - 1;
      words.add({LazyValue::rowNumber(number, input.maxRows())->read(kernel)});
    }
    words.add({value});
    buffer.append(kernel, 0, [&] {
      std::vector<Cell> cells = values_->encode(kernel, value);
      cells.insert(cells.end(), words.cells().begin(), words.cells().end());
      return cells;
    });
    words_ = words.columns();
  }

  /// Adds the steps after the input's pipeline.
  void finish(ProgramBuilder& builder, const RowSet& rows) {
    if (words_.empty()) return;  // All values are equal.
    positions_ = {builder.addSlot(), kI32, sizeof(uint32_t)};
    builder.program().steps.push_back(
        {{"sort"}, sortWork(words_, rows.rows, UINT64_MAX, positions_.address, builder.addSlot())});
    tree_.emplace(builder, rows, rows.maxRows + (countsValues_ ? 1 : -1),
                  [&](PipelineBuilder& kernel, const Value& rank) {
                    const Value position = positions_.load(kernel, rank);
                    if (!countsValues_) return RankTree::Move{rank, position};
                    const Value before = positions_.load(kernel, maximum(rank - 1, 0));
                    const Bool repeats =
                        (rank != 0) & sameSortKeys(kernel, words_, words_, before, position);
                    return RankTree::Move{select(values_->load(kernel, position).isNull,
                                                 position + 1, select(repeats, before + 1, 0)),
                                          position};
                  });
  }

  SqlValue distinctValues(PipelineBuilder& kernel, const RowSpan& frame) const {
    const Value count = tree_ ? tree_->countBelow(kernel, frame, frame.begin + 1)
                              : (frame.begin < frame.end).toUnsigned(kI64);
    return SqlValue::integer(TypeId::Int64, count, {0, INT64_MAX});
  }

  SqlValue at(PipelineBuilder& kernel, const std::vector<RowSpan>& frame, const Value& nth) const {
    const Value position = tree_ ? positions_.load(kernel, tree_->find(kernel, frame, nth))
                                 : kernel.emitter().constant(kI64, 0);
    return values_->load(kernel, position).assumeNotNull();
  }

 private:
  bool countsValues_;
  StoredPtr values_;
  SortWords::Columns words_;
  Array positions_;
  std::optional<RankTree> tree_;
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
              call.column, call.distinct ? countValues(aggregates, *function, rows)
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

  Finalizer countValues(AggregateFunctions& aggregates, const Window::Function& function,
                        const WindowRows& rows) {
    const Aggregate::Function& call = function.call;
    if (call.name != "count" || function.frame.exclusion != Window::Exclusion::None ||
        (call.args.at(0)->type.isString() && !call.args[0]->type.equalMeansSame())) {
      throw notSupported(call.name, "(DISTINCT) over this frame");
    }
    const AggregateInput input(aggregates, {.operands = {call.args[0]}, .filter = call.filter});
    const auto ranking = std::make_shared<FrameRanking>(input, rows, true);
    rankings_.emplace_back(nullptr, ranking);
    return [ranking](PipelineBuilder& kernel, const States& states) {
      return ranking->distinctValues(kernel, states.frame[0]);
    };
  }

  RankLookup lookupOf(const AggregateInput& input, const WindowRows& rows) {
    if (std::ranges::count(rankings_, &input, &RankingOfInput::first) == 0) {
      rankings_.emplace_back(&input, std::make_shared<FrameRanking>(input, rows, false));
    }
    return [ranking = std::ranges::find(rankings_, &input, &RankingOfInput::first)->second](
               PipelineBuilder& kernel, const States& states, const std::vector<Value>& ranks) {
      std::vector<SqlValue> values;
      for (const Value& nth : ranks) values.push_back(ranking->at(kernel, states.frame, nth));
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
