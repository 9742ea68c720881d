#include "QueryEngine/Codegen/Operators/FrameRanking.h"

namespace kiln {

FrameRanking::FrameRanking(const AggregateInput& input, const WindowRows& rows, Use use,
                           int mostRows)
    : use_(use) {
  PipelineBuilder& kernel = input.kernel();
  const SqlValue value = input.value().nullIf(!input.counts());
  RowBuffer buffer(kernel, input.grouped().row, {});
  values_ = buffer.layout().add(value.facts);
  SortWords words(kernel, buffer.layout());
  if (mostRows > 0 && !value.facts.isPlainString()) {
    neighbours_.emplace(kernel, input.position().bits, value, mostRows);
  } else if (const RowMarks* partitions = rows.partitions()) {
    // Ranks that lie together keep the searches of one partition within the cache.
    const Value number = partitions->before(kernel, input.position().bits.to(kI64) + 1) - 1;
    words.add({LazyValue::rowNumber(number, input.maxRows())->read(kernel)});
  }
  if (!neighbours_) words.add({value});
  buffer.append(kernel, 0, [&] {
    std::vector<Cell> cells = values_->encode(kernel, value);
    cells.insert(cells.end(), words.cells().begin(), words.cells().end());
    return cells;
  });
  words_ = words.columns();
}

void FrameRanking::finish(ProgramBuilder& builder, const RowSet& rows) {
  if (neighbours_) neighbours_->finish(builder, rows.rows);
  if (words_.empty()) return;
  positions_ = {builder.addSlot(), kI32, sizeof(uint32_t)};
  builder.program().steps.push_back(
      {{"sort"}, sortWork(words_, rows.rows, UINT64_MAX, positions_.address, builder.addSlot())});
  if (use_ == Use::Mode) return storeRanks(builder, rows);
  // To count values, a row's rank is 1 past the last one before it that has its value.
  const bool countsValues = use_ == Use::DistinctValues;
  tree_.emplace(builder, rows, rows.maxRows + (countsValues ? 1 : -1),
                [&](PipelineBuilder& kernel, const Value& rank) {
                  const Value position = positions_.load(kernel, rank);
                  if (!countsValues) return RankTree::Move{rank, position};
                  const Value before = positions_.load(kernel, maximum(rank - 1, 0));
                  const Bool repeats = (rank != 0) & sameSortKeys(kernel, words_, before, position);
                  return RankTree::Move{select(values_->load(kernel, position).isNull, position + 1,
                                               select(repeats, before + 1, 0)),
                                        position};
                });
}

void FrameRanking::storeRanks(ProgramBuilder& builder, const RowSet& rows) {
  Layout layout(builder, Layout::Order::Columns);
  rows_ = rows.rows;
  ranks_ = layout.addArray(kI32);
  layout.seal();
  PipelineBuilder kernel(builder, "store each row's rank", rows.rows);
  kernel.pipeline().start.emplace_back(
      [layout, count = rows.rows](Frame& frame) { layout.allocate(frame, frame[count]); });
  kernel.generate({}, false, [&](const RowCursor& cursor) {
    ranks_->store(kernel, positions_.load(kernel, cursor.row()), cursor.row().to(kI32));
    kernel.countOutput();
  });
}

SqlValue FrameRanking::distinctValues(PipelineBuilder& kernel, const RowSpan& frame) const {
  const Value count = tree_ ? tree_->countBelow(kernel, frame, frame.begin + 1)
                            : (frame.begin < frame.end).toUnsigned(kI64);
  return SqlValue::integer(TypeId::Int64, count, {0, INT64_MAX});
}

SqlValue FrameRanking::at(PipelineBuilder& kernel, const std::vector<RowSpan>& frame,
                          const Value& nth) const {
  Value position = kernel.emitter().constant(kI64, 0);
  if (neighbours_) position = neighbours_->find(kernel, frame, nth);
  if (tree_) position = positions_.load(kernel, tree_->find(kernel, frame, nth));
  return values_->load(kernel, position).assumeNotNull();
}

SqlValue FrameRanking::commonest(PipelineBuilder& kernel, const RowSpan& frame) const {
  Emitter& emit = kernel.emitter();
  const Value zero = emit.constant(kI64, 0);
  if (!ranks_) return values_->load(kernel, zero).nullIf(frame.begin == frame.end);
  const Variable best = emit.variable(zero);
  const Variable count = emit.variable(zero);
  emit.forRange(frame.begin, frame.end, 1, [&](const Value& row) {
    const Value rank = ranks_->load(kernel, row).toUnsigned(kI64);
    // Its value beats the best if the row that many ranks on has it too, and is in the frame.
    emit.loop([&](Label done) {
      emit.jumpIf(rank + count.get() >= kernel.argument(rows_), done);
      const Value later = positions_.load(kernel, rank + count.get()).toUnsigned(kI64);
      emit.jumpIf((later < row) | (later >= frame.end), done);
      emit.jumpIf(!sameSortKeys(kernel, words_, row, later), done);
      emit.jumpIf(values_->load(kernel, row).isNull, done);
      best.set(row);
      count.set(count.get() + 1);
    });
  });
  return values_->load(kernel, best.get()).nullIf(count.get() == 0);
}

}  // namespace kiln
