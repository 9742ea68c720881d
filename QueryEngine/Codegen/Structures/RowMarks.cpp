#include "QueryEngine/Codegen/Structures/RowMarks.h"

#include <algorithm>

namespace kiln {
namespace {

constexpr int kMarkWordBits = 5;
constexpr int kRowsPerMarkWord = 1 << kMarkWordBits;

/// The bits of a kI32 below that of `position`.
Value bitsBelow(const Value& position) {
  const Value one = position.emitter().constant(kI32, 1);
  return (one << (position.to(kI32) & (kRowsPerMarkWord - 1))) - 1;
}

}  // namespace

RowMarks::RowMarks(ProgramBuilder& builder, const RowSet& rows, const ArrayPtr& flags, int bit,
                   bool onlyCounts)
    : words_(builder.addSlot()), pieces_(builder.addSlot()) {
  Layout words(builder, Layout::Order::Records);
  masks_ = words.addArray(kI32);
  earlier_ = words.addArray(kI32);
  words.seal();
  Layout counts(builder, Layout::Order::Columns);
  counts_ = counts.addArray(kI8);
  counts.seal();
  Layout marks(builder, Layout::Order::Columns);
  if (!onlyCounts) positions_ = marks.addArray(kI32);
  marks.seal();
  // The position past the last row has a word too.
  builder.addArithmetic([words, counts, marks, rows = rows.rows, count = words_, pieces = pieces_,
                         bits = pieceBits(builder)](Frame& frame) {
    frame[count] = frame[rows] / kRowsPerMarkWord + 1;
    frame[pieces] = frame[count] << bits;
    words.allocate(frame, frame[count]);
    counts.allocate(frame, frame[count]);
    marks.allocate(frame, frame[rows] + 1);
  });

  pack(builder, rows.rows, flags, bit);
  const uint64_t maxWords = std::min<uint64_t>(rows.maxRows, UINT32_MAX) / kRowsPerMarkWord + 1;
  const FoldTree totals(builder, {.rows = words_, .maxRows = maxWords},
                        {{Accumulator::sum({0, kRowsPerMarkWord}, maxWords), counts_}},
                        FoldTree::Spans::Prefixes);
  list(builder, rows.rows, totals);
}

void RowMarks::pack(ProgramBuilder& builder, Slot rows, const ArrayPtr& flags, int bit) const {
  PipelineBuilder kernel(builder, "pack marks into words", words_);
  Emitter& emit = kernel.emitter();
  kernel.generate({}, false, [&](const RowCursor& word) {
    const Value first = word.row() << kMarkWordBits;
    Value mask = emit.constant(kI32, 0);
    for (int row = 0; row < kRowsPerMarkWord; row += 8) {
      const Value bytes = emit.loadInvariant(kI64, flags->element(kernel, first + row));
      const Value bits = shiftRightUnsigned(bytes, kernel.argument(kI64, bit)) & 0x0101010101010101;
      // The product has the low bit of byte i at bit 56 + i.
      mask = mask | (shiftRightUnsigned(bits * 0x0102040810204080, 56).to(kI32) << row);
    }
    const Value end = kernel.argument(rows);
    mask = select(first + kRowsPerMarkWord > end, mask & bitsBelow(end), mask);
    masks_->store(kernel, word.row(), mask);
    counts_->store(kernel, word.row(), countOnes(mask).to(kI8));
    kernel.countOutput();
  });
}

/// Workers that move in step write short runs, so that theirs lie side by side.
int RowMarks::pieceBits(const ProgramBuilder& builder) const {
  return positions_ && !builder.traits().branchesFreely ? 2 : 0;
}

void RowMarks::list(ProgramBuilder& builder, Slot rows, const FoldTree& totals) const {
  PipelineBuilder kernel(builder, positions_ ? "list the marks" : "count the marks", pieces_);
  Emitter& emit = kernel.emitter();
  const int rowBits = kMarkWordBits - pieceBits(builder);
  kernel.generate({}, false, [&](const RowCursor& piece) {
    const Value word = piece.row() >> pieceBits(builder);
    const Value earlier = totals.fold(kernel, {emit.constant(kI64, 0), word})[0].to(kI32);
    const Value first = piece.row() << rowBits;
    emit.ifThen(first == word << kMarkWordBits, [&] { earlier_->store(kernel, word, earlier); });
    kernel.countOutput();
    if (!positions_) return;

    const Value mask = masks_->load(kernel, word);
    const Variable number = emit.variable(earlier + countOnes(mask & bitsBelow(first)));
    const Variable rest =
        emit.variable(shiftRightUnsigned(mask, first.to(kI32) & (kRowsPerMarkWord - 1)) &
                      ((Int128{1} << (1 << rowBits)) - 1));
    emit.whileLoop([&] { return rest.get() != 0; },
                   [&] {
                     positions_->store(kernel, number.get(),
                                       first.to(kI32) + countTrailingZeros(rest.get()));
                     number.set(number.get() + 1);
                     rest.set(rest.get() & (rest.get() - 1));
                   });
    emit.ifThen(piece.row() + 1 == kernel.argument(pieces_),
                [&] { positions_->store(kernel, number.get(), kernel.argument(rows, kI32)); });
  });
}

Bool RowMarks::isMarked(PipelineBuilder& kernel, const Value& position) const {
  return (masks_->load(kernel, position >> kMarkWordBits) & (bitsBelow(position) + 1)) != 0;
}

Value RowMarks::before(PipelineBuilder& kernel, const Value& position) const {
  const Value word = position >> kMarkWordBits;
  const Value within = countOnes(masks_->load(kernel, word) & bitsBelow(position));
  return (earlier_->load(kernel, word) + within).toUnsigned(kI64);
}

Value RowMarks::positionOf(PipelineBuilder& kernel, const Value& number) const {
  return positions_->load(kernel, number).toUnsigned(kI64);
}

RowSpan RowMarks::runAround(PipelineBuilder& kernel, const Value& position) const {
  const Value next = before(kernel, position + 1);
  return {positionOf(kernel, next - 1), positionOf(kernel, next)};
}

}  // namespace kiln
