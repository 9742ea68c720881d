#include "QueryEngine/Codegen/Structures/KeySet.h"

#include <algorithm>
#include <bit>

#include "QueryEngine/Codegen/Tuples/KeyLayout.h"
#include "Shared/Forced.h"

namespace kiln {

bool KeySet::accepts(const Facts& facts) {
  return !facts.isPlainString() && facts.irType() != kI128;
}

KeySet::KeySet(Kernel& writer, Facts facts, uint64_t maxBitmapBits) : facts_(std::move(facts)) {
  if (facts_.range.span() < maxBitmapBits && !isForced(Forced::BloomFilters)) {
    bitmap_ = Bitmap(writer, static_cast<uint64_t>(facts_.range.span()) + 1);
    return;
  }
  const Slot shift = writer.builder().addSlot();
  bloomShift_ = shift;
  bitmap_ = Bitmap(writer, [shift, rows = writer.pipeline().rows](Frame& frame) {
    // 16 to 32 bits for each key let about 1% of other keys pass.
    const uint64_t words = std::bit_ceil(std::clamp<uint64_t>(frame[rows] / 2, 256, 1 << 28));
    frame[shift] = 64 - std::countr_zero(words);
    return words;
  });
}

KeySet::BloomBits KeySet::bloomBits(Kernel& kernel, Slot shift, const Value& key) {
  const Value hash = mixBits(key);
  const Value picks = shiftRightUnsigned(hash, 21).to(kI32);
  return {shiftRightUnsigned(hash, kernel.argument(shift)).to(kI32),
          bitInWord(picks) | bitInWord(picks >> 5) | bitInWord(picks >> 10)};
}

void KeySet::add(Kernel& kernel, const SqlValue& key) const {
  kernel.emitter().ifThen(!key.isNull, [&] {
    if (bloomShift_) {
      const BloomBits bits = bloomBits(kernel, *bloomShift_, key.bits.to(kI64));
      bitmap_.setInWord(kernel, bits.word, bits.mask);
    } else {
      bitmap_.set(kernel, offsetFrom(kernel, key.bits, facts_.range.min, kI64), false);
    }
  });
}

std::optional<RowTest> KeySet::test(Kernel& kernel, const StoredColumn& column) const {
  if (!column.holdsIntegers() || column.facts.type == TypeId::Interval ||
      column.facts.dictionary != facts_.dictionary || !accepts(column.facts)) {
    return std::nullopt;
  }
  RowTest test{.inputs = {column.values->testInput(kernel)}};
  if (bloomShift_) {
    test.passes = [&kernel, column, bitmap = bitmap_, shift = *bloomShift_](
                      std::span<const Value> stored, const Bool& active) {
      const BloomBits bits = bloomBits(kernel, shift, column.widen(kernel, stored[0], kI64));
      return (bitmap.loadWord(kernel, select(active, bits.word, 0)) & bits.mask) == bits.mask;
    };
    return test;
  }
  const IrType type = facts_.range.unite(column.facts.range).span() <= UINT32_MAX ? kI32 : kI64;
  const Value min = kernel.argument(type, facts_.range.min);
  const Value span = kernel.argument(type, static_cast<Int128>(facts_.range.span()));
  test.passes = [&kernel, column, bitmap = bitmap_, type, min, span](std::span<const Value> stored,
                                                                     const Bool& active) {
    const Value offset = column.widen(kernel, stored[0], type) - min;
    const Bool inside = active & lessEqualUnsigned(offset, span);
    return inside & bitmap.test(kernel, select(inside, offset, 0));
  };
  return test;
}

}  // namespace kiln
