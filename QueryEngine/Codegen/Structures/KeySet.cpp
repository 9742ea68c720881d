#include "QueryEngine/Codegen/Structures/KeySet.h"

#include <algorithm>
#include <bit>

#include "QueryEngine/Codegen/Tuples/KeyLayout.h"
#include "Shared/Forced.h"

namespace kiln {
namespace {

/// A read from so small a bitmap costs less than avoiding it.
constexpr UInt128 kBitsInFewLines = 4096;

std::vector<uint32_t> fetchBits(Frame& frame, Slot words, const Range& keys) {
  std::vector<uint32_t> bits(static_cast<size_t>(keys.span()) / 32 + 1);
  frame.queue().download(bits.data(), frame[words], bits.size() * sizeof(uint32_t));
  return bits;
}

/// The positions of the first and the last bit that is set, or else {0, 0}.
Range rangeOfBits(const std::vector<uint32_t>& bits) {
  const auto first = std::ranges::find_if(bits, std::identity());
  if (first == bits.end()) return {0, 0};
  const auto last = std::find_if(bits.rbegin(), bits.rend(), std::identity()).base() - 1;
  return {(first - bits.begin()) * 32 + std::countr_zero(*first),
          (last - bits.begin()) * 32 + 31 - std::countl_zero(*last)};
}

}  // namespace

bool KeySet::accepts(const Facts& facts) {
  return !facts.isPlainString() && facts.irType() != kI128;
}

KeySet::KeySet(PipelineBuilder& writer, const SqlValue& key, double estimatedKeys,
               const Bitmap& bitmap)
    : facts_(key.facts), bitmap_(bitmap) {
  addToFolded(writer, key, estimatedKeys);
}

KeySet::KeySet(PipelineBuilder& writer, const SqlValue& key, double estimatedKeys,
               uint64_t maxBitmapBits)
    : facts_(key.facts) {
  if (facts_.range.span() >= maxBitmapBits || isForced(Forced::BloomFilters)) {
    addToBloomFilter(writer, key);
    return;
  }
  bitmap_ = Bitmap(writer, static_cast<uint64_t>(facts_.range.span()) + 1);
  writer.emitter().ifThen(!key.isNull, [&] {
    bitmap_.set(writer, offsetFrom(writer, key.bits, facts_.range.min, kI64), false);
  });
  addToFolded(writer, key, estimatedKeys);
}

void KeySet::addToBloomFilter(PipelineBuilder& writer, const SqlValue& key) {
  const Slot shift = writer.builder().addSlot();
  bloomShift_ = shift;
  bitmap_ = Bitmap(writer, [shift, rows = writer.pipeline().rows](Frame& frame) {
    // 16 to 32 bits for each key let about 1% of other keys pass.
    // While the filter stays in the nearest cache, it can afford far more.
    const uint64_t wanted = std::max(frame[rows] / 2, std::min<uint64_t>(8 * frame[rows], 1 << 13));
    const uint64_t words = std::bit_ceil(std::clamp<uint64_t>(wanted, 256, 1 << 28));
    frame[shift] = 64 - std::countr_zero(words);
    return words;
  });
  writer.emitter().ifThen(!key.isNull, [&] {
    const BloomBits bits = bloomBits(writer, shift, key.bits.to(kI64));
    bitmap_.setInWord(writer, bits.word, bits.mask);
  });
}

void KeySet::addToFolded(PipelineBuilder& writer, const SqlValue& key, double estimatedKeys) {
  constexpr double kMaxBits = 1 << 20;
  if (facts_.range.span() < static_cast<UInt128>(1.5 * kMaxBits) || 4 * estimatedKeys > kMaxBits) {
    return;
  }
  const uint64_t bits =
      std::bit_ceil(static_cast<uint64_t>(std::clamp(16 * estimatedKeys, kMaxBits / 8, kMaxBits)));
  const Slot mask = writer.builder().addSlot(bits - 1);
  foldMask_ = mask;
  foldedBits_ = bits;
  folded_ = Bitmap(writer, bits);
  writer.emitter().ifThen(!key.isNull, [&] {
    folded_.set(writer, key.bits.to(kI32) & writer.argument(mask, kI32), false);
  });
}

KeySet::BloomBits KeySet::bloomBits(PipelineBuilder& kernel, Slot shift, const Value& key) {
  const Value hash = mixBits(key);
  const Value picks = shiftRightUnsigned(hash, 21).to(kI32);
  return {shiftRightUnsigned(hash, kernel.argument(shift)).to(kI32),
          bitInWord(picks) | bitInWord(picks >> 5) | bitInWord(picks >> 10)};
}

bool KeySet::isSmallBitmap() const {
  constexpr UInt128 kMostBits = 1 << 18;
  return isExact() && !facts_.isCoded() && facts_.range.span() < kMostBits;
}

std::function<KeySet::Copy(Frame&)> KeySet::fetcher() const {
  if (!isSmallBitmap()) return {};
  return [words = bitmap_.words(), all = facts_.range](Frame& frame) {
    return [bits = fetchBits(frame, words, all), all](const Range& range) {
      const Int128 last = std::min(range.max, all.max) - all.min;
      for (Int128 i = std::max(range.min, all.min) - all.min; i <= last; ++i) {
        if ((bits[static_cast<size_t>(i / 32)] >> i % 32 & 1) != 0) return true;
      }
      return false;
    };
  };
}

/// The keys often lie close together, as the days of a month do, and vectors test that for little.
RowTest KeySet::testOfRange(PipelineBuilder& kernel, const StoredColumn& column) const {
  const Slot least = kernel.builder().addSlot();
  const Slot span = kernel.builder().addSlot();
  kernel.pipeline().start.emplace_back([least, span, words = bitmap_.words(), all = facts_.range,
                                        own = column.facts.range, base = column.base,
                                        step = column.step](Frame& frame) {
    const auto stored = [&](Int128 bit) {
      return static_cast<uint64_t>((std::clamp(all.min + bit, own.min, own.max) - base) / step);
    };
    const Range bits = rangeOfBits(fetchBits(frame, words, all));
    frame[least] = stored(bits.min);
    frame[span] = stored(bits.max) - frame[least];
  });
  const IrType type = column.values->type;
  return {.inputs = {column.values->testInput(kernel)},
          .lanewise = true,
          .passes = [least = kernel.argument(least, type), span = kernel.argument(span, type)](
                        std::span<const Value> stored, const Bool&) {
            return lessEqualUnsigned(stored[0] - least, span);
          }};
}

std::vector<RowTest> KeySet::tests(PipelineBuilder& kernel, const StoredColumn& column,
                                   uint64_t rows) const {
  if (!column.holdsIntegers() || column.facts.type == TypeId::Interval ||
      column.facts.dictionary != facts_.dictionary || !accepts(column.facts)) {
    return {};
  }
  // Over fewer rows, vectors do not repay their compiling.
  const auto exceeds = [&](uint64_t least) {
    return rows >= least || isForced(Forced::VectorKeys);
  };
  RowTest test{.inputs = {column.values->testInput(kernel)}, .gathers = exceeds(1 << 22)};
  if (bloomShift_) {
    test.passes = [&kernel, column, bitmap = bitmap_, shift = *bloomShift_](
                      std::span<const Value> stored, const Bool& active) {
      const BloomBits bits = bloomBits(kernel, shift, column.widen(kernel, stored[0], kI64));
      return (bitmap.loadWord(kernel, select(active, bits.word, 0)) & bits.mask) == bits.mask;
    };
    return {test};
  }
  std::vector<RowTest> tests;
  if (kernel.builder().traits().sharesHostMemory && isSmallBitmap() &&
      column.values->isContiguous() && exceeds(1 << 20)) {
    tests.push_back(testOfRange(kernel, column));
  }
  const bool isSorted = column.origin && column.origin->statistics().sorted;
  const auto near = [&](const Bitmap& bitmap, UInt128 bits) {
    constexpr UInt128 kLeastBits = 1 << 18;
    constexpr UInt128 kMostBits = 1 << 20;
    const bool pays = !isSorted && bits >= kLeastBits && bits <= kMostBits && exceeds(1 << 25);
    return pays ? bitmap.nearTo(kernel, static_cast<uint64_t>(bits)) : bitmap;
  };
  if (foldMask_ && !isSorted) {
    test.passes = [&kernel, column, folded = near(folded_, foldedBits_),
                   mask = kernel.argument(*foldMask_, kI32)](std::span<const Value> stored,
                                                             const Bool& active) {
      return folded.test(kernel, select(active, column.widen(kernel, stored[0], kI32) & mask, 0));
    };
    tests.push_back(test);
  }
  const IrType type = facts_.range.unite(column.facts.range).span() < UINT32_MAX ? kI32 : kI64;
  // All keys outside the range get the spare bit after it.
  const Value min = kernel.argument(type, facts_.range.min);
  const Value outside = kernel.argument(type, static_cast<Int128>(facts_.range.span()) + 1);
  const bool costsLittle = isSorted || facts_.range.span() < kBitsInFewLines;
  test.passes = [&kernel, column, bitmap = near(bitmap_, facts_.range.span() + 2), type, min,
                 outside, costsLittle](std::span<const Value> stored, const Bool& active) {
    const Value offset = minimumUnsigned(column.widen(kernel, stored[0], type) - min, outside);
    return bitmap.test(kernel, costsLittle ? offset : select(active, offset, 0));
  };
  tests.push_back(test);
  return tests;
}

}  // namespace kiln
