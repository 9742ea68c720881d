#include "QueryEngine/Codegen/Structures/RankTree.h"

namespace kiln {

RankTree::RankTree(ProgramBuilder& builder, const RowSet& rows, uint64_t highestRank, Mover rankOf)
    : rows_(rows.rows) {
  int bit = bitWidth(std::min<uint64_t>(highestRank, UINT32_MAX)) - 1;  // No more rows are sorted.
  if (bit < 0) return;
  Ranks ranks = arrange(builder, bit, rankOf);
  levels_.emplace_back(builder, rows, ranks.flags, 0, true);
  while (--bit >= 0) {
    ranks = arrange(builder, bit, [&](PipelineBuilder& kernel, const Value& row) {
      const RowMarks& level = levels_.back();
      return Move{
          ranks.values->load(kernel, row),
          follow(kernel, level, row, level.before(kernel, row), level.isMarked(kernel, row))};
    });
    levels_.emplace_back(builder, rows, ranks.flags, 0, true);
  }
}

RankTree::Ranks RankTree::arrange(ProgramBuilder& builder, int bit, Mover moveOf) const {
  Layout layout(builder, Layout::Order::Columns);
  Ranks ranks{layout.addArray(kI32), layout.addArray(kI8)};
  layout.seal();
  PipelineBuilder kernel(builder, "arrange ranks by their next bit", rows_);
  kernel.pipeline().start.emplace_back(
      [layout, rows = rows_](Frame& frame) { layout.allocate(frame, frame[rows]); });
  kernel.generate({}, false, [&](const RowCursor& cursor) {
    const Move move = moveOf(kernel, cursor.row());
    const Value rank = move.rank.to(kI32);
    ranks.values->store(kernel, move.position, rank);
    ranks.flags->store(kernel, move.position,
                       shiftRightUnsigned(rank, kernel.argument(kI32, bit)).to(kI8));
    kernel.countOutput();
  });
  return ranks;
}

Value RankTree::follow(PipelineBuilder& kernel, const RowMarks& level, const Value& position,
                       const Value& before, const Bool& marked) const {
  const Value rows = kernel.argument(rows_);
  return select(marked, rows - level.before(kernel, rows) + before, position - before);
}

Value RankTree::countBelow(PipelineBuilder& kernel, RowSpan span, const Value& rank) const {
  Value count = kernel.emitter().constant(kI64, 0);
  size_t bit = levels_.size();
  for (const RowMarks& level : levels_) {
    const RowSpan marks{level.before(kernel, span.begin), level.before(kernel, span.end)};
    const Bool marked = ((rank >> --bit) & 1) != 0;
    count = count + select(marked, (span.end - span.begin) - (marks.end - marks.begin), 0);
    span = {follow(kernel, level, span.begin, marks.begin, marked),
            follow(kernel, level, span.end, marks.end, marked)};
  }
  return count;
}

Value RankTree::find(PipelineBuilder& kernel, std::vector<RowSpan> spans, const Value& nth) const {
  Value rank = kernel.emitter().constant(kI64, 0);
  Value skip = nth;
  for (const RowMarks& level : levels_) {
    std::vector<RowSpan> marks;
    Value unmarked = kernel.emitter().constant(kI64, 0);
    for (const RowSpan& span : spans) {
      marks.push_back({level.before(kernel, span.begin), level.before(kernel, span.end)});
      unmarked = unmarked + (span.end - span.begin) - (marks.back().end - marks.back().begin);
    }
    const Bool marked = skip >= unmarked;
    skip = select(marked, skip - unmarked, skip);
    rank = rank * 2 + marked.toUnsigned(kI64);
    for (size_t i = 0; i < spans.size(); ++i) {
      spans[i] = {follow(kernel, level, spans[i].begin, marks[i].begin, marked),
                  follow(kernel, level, spans[i].end, marks[i].end, marked)};
    }
  }
  return minimum(rank, kernel.argument(rows_) - 1);
}

}  // namespace kiln
