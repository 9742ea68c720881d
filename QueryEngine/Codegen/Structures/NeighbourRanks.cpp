#include "QueryEngine/Codegen/Structures/NeighbourRanks.h"

#include <bit>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

namespace kiln {

NeighbourRanks::NeighbourRanks(PipelineBuilder& kernel, const Value& position,
                               const SqlValue& value, int width)
    : width_(width) {
  const SqlValue number = orderedInteger(value);
  const Range& range = number.facts.range;
  // NULL is all ones.
  const bool needsRoom = number.facts.nullable && (range.span() & (range.span() + 1)) == 0;
  const int bits = bitWidth(range.span()) + (needsRoom ? 1 : 0);
  const IrType type = IrType::integer(static_cast<int>(std::bit_ceil(std::max(bits, 8) + 0U)));
  Layout layout(kernel.builder(), Layout::Order::Columns);
  keys_ = layout.addArray(type);
  layout.seal();
  kernel.pipeline().start.emplace_back([layout, rows = kernel.pipeline().rows](Frame& frame) {
    layout.allocate(frame, frame[rows] + uint64_t{2} * kMostRows);
  });
  const Value key = offsetFrom(kernel, number.bits, range.min, number.bits.type()).toUnsigned(type);
  keys_->store(kernel, position.toUnsigned(kI64) + width, select(!number.isNull, key, -1));
}

void NeighbourRanks::finish(ProgramBuilder& builder, Slot rows) {
  constexpr int kLanes = 32;
  Layout layout(builder, Layout::Order::Columns);
  earlier_ = layout.addArray(IrType::integer(2 * width_));
  layout.seal();
  PipelineBuilder kernel(builder, "compare each value with its neighbours", rows);
  kernel.pipeline().start.emplace_back(
      [layout, rows](Frame& frame) { layout.allocate(frame, frame[rows]); });
  kernel.generate({}, false, [&](const RowCursor& cursor) {
    const Value own = keys_->load(kernel, cursor.row() + width_);
    Value bits = kernel.emitter().constant(earlier_->type, 0);
    for (int first = 0; first < 2 * width_; first += kLanes) {
      const Value others =
          loadLanes(keys_->type.vector(kLanes), keys_->element(kernel, cursor.row() + first));
      const Bool before =
          first < width_ ? lessEqualUnsigned(others, own) : lessUnsigned(others, own);
      bits = bits | (before.bitcast(kI32).toUnsigned(bits.type()) << first);
    }
    earlier_->store(kernel, cursor.row(), bits);
    kernel.countOutput();
  });
}

Value NeighbourRanks::find(PipelineBuilder& kernel, const std::vector<RowSpan>& spans,
                           const Value& nth) const {
  Emitter& emit = kernel.emitter();
  const IrType type = IrType::integer(width_);
  const Value first = spans[0].begin;
  const auto bitsBelow = [&](const Value& count) {
    return select(count < width_, (emit.constant(type, 1) << count.to(type)) - 1, -1);
  };
  Value frame = emit.constant(type, 0);
  for (const RowSpan& span : spans) {
    frame = frame | (bitsBelow(span.end - first) & ~bitsBelow(span.begin - first));
  }

  const Variable candidates = emit.variable(frame);
  const Variable pivot = emit.variable(emit.constant(kI64, 0));
  emit.whileLoop(
      [&] { return candidates.get() != 0; },
      [&] {
        // A pivot near their middle keeps the steps few where the values are in order.
        const Value left = candidates.get();
        const Value middle =
            (countTrailingZeros(left).to(kI64) + (width_ - 1) - countLeadingZeros(left).to(kI64)) >>
            1;
        pivot.set(middle + countTrailingZeros(shiftRightUnsigned(left, middle.to(type))).to(kI64));
        const Value all = earlier_->load(kernel, first + pivot.get());
        const Value before =
            shiftRightUnsigned(all, (-pivot.get() + width_).to(all.type())).to(type);
        const Value rank = countOnes(before & frame).to(kI64);
        const Value after = ~before & ~(emit.constant(type, 1) << pivot.get().to(type));
        candidates.set(select(rank != nth, left & select(rank > nth, before, after), 0));
      });
  return first + pivot.get();
}

}  // namespace kiln
