#include "QueryEngine/Codegen/Tuples/KeyWords.h"

#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

namespace kiln {
namespace {

/// The top bit of each word is set.
constexpr int kWordBits = 63;
constexpr Int128 kTopBit = Int128{1} << kWordBits;
constexpr int kLeastHashBits = 40;

/// Of a number, or of a string's length. Rounded up, so that similar columns share kernels.
int bitsOf(const Facts& facts) {
  const UInt128 most = facts.isPlainString() ? facts.range.max : facts.range.span();
  return (bitWidth(most) + 3) / 4 * 4;
}

/// Moves through the bits of some words.
class BitCursor {
 public:
  explicit BitCursor(int position) : position_(position) {}

  /// `value` has no bits above those.
  void put(KeyWords::Words& words, const Value& value, int bits) {
    forEachPiece(bits, [&](size_t word, int at, int from, Int128 mask) {
      words[word] = words[word] | ((shiftRightUnsigned(value, from).toUnsigned(kI64) & mask) << at);
    });
  }

  Value take(const KeyWords::Words& words, IrType type, int bits) {
    Value value = words[0].emitter().constant(type, 0);
    forEachPiece(bits, [&](size_t word, int at, int from, Int128 mask) {
      value = value | ((shiftRightUnsigned(words[word], at) & mask).toUnsigned(type) << from);
    });
    return value;
  }

 private:
  void forEachPiece(int bits, FunctionRef<void(size_t word, int at, int from, Int128 mask)> visit) {
    for (int from = 0; from < bits;) {
      const int at = position_ % kWordBits;
      const int count = std::min(bits - from, kWordBits - at);
      visit(position_ / kWordBits, at, from, (Int128{1} << count) - 1);
      from += count;
      position_ += count;
    }
  }

  int position_;
};

}  // namespace

KeyWords::KeyWords(KeyLayout keys) : keys_(std::move(keys)) {
  if (keys_.domain()) return;
  int bits = 0;
  for (size_t i = 0; i < keys_.parts().size(); ++i) {
    const Facts& facts = keys_.parts()[i];
    bits += bitsOf(facts) + (facts.nullable ? 1 : 0);
    if (facts.isPlainString()) strings_.push_back(i);
  }
  const int least = bits + (strings_.empty() ? 0 : kLeastHashBits);
  const int words = (least + kWordBits - 1) / kWordBits;
  bitWords_ = words;
  if (!strings_.empty()) hashBits_ = std::min(words * kWordBits - bits, kWordBits);
}

KeyWords::Words KeyWords::encode(PipelineBuilder& kernel, const Key& key) const {
  if (keys_.domain()) return {keys_.pack(kernel, key) + 1};
  Words words(bitWords_, kernel.emitter().constant(kI64, kTopBit));
  BitCursor cursor(0);
  if (hashBits_ > 0)
    cursor.put(words, shiftRightUnsigned(keys_.hash(kernel, key), 64 - hashBits_), hashBits_);
  for (size_t i = 0; i < key.size(); ++i) {
    const Facts& facts = keys_.parts()[i];
    const SqlValue& part = key[i];
    if (facts.nullable) cursor.put(words, part.isNull.toUnsigned(kI32), 1);
    const Value number = facts.isPlainString()
                             ? part.length
                             : offsetFrom(kernel, part.bits, facts.range.min, facts.irType());
    cursor.put(words, select(!part.isNull, number, 0), bitsOf(facts));
    if (facts.isPlainString())
      words.push_back(select(!part.isNull, part.bits.toUnsigned(kI64), 0) | kTopBit);
  }
  return words;
}

Key KeyWords::decode(PipelineBuilder& kernel, const Words& words) const {
  if (keys_.domain()) return keys_.unpack(kernel, words[0] - 1);
  Key key;
  BitCursor cursor(hashBits_);
  size_t address = bitWords_;
  for (const Facts& facts : keys_.parts()) {
    SqlValue part{.facts = facts, .isNull = kernel.emitter().boolean(false)};
    if (facts.nullable) part.isNull = cursor.take(words, kI32, 1) != 0;
    if (facts.isPlainString()) {
      part.length = cursor.take(words, kI32, bitsOf(facts));
      part.bits = kernel.worker().devicePointer(words[address++] ^ kTopBit);
    } else {
      const IrType type = facts.irType();
      part.bits = cursor.take(words, type, bitsOf(facts)) + kernel.argument(type, facts.range.min);
    }
    key.push_back(part);
  }
  return key;
}

Value KeyWords::hash(const Words& words) const {
  Value hash = mixBits(words[0].toUnsigned(kI64));
  for (size_t i = 1; i < bitWords_; ++i) hash = mixBits(hash + words[i]);
  return hash;
}

void KeyWords::requireSame(PipelineBuilder& kernel, const Words& words, size_t word,
                           const Value& other, Label different) const {
  Emitter& emit = kernel.emitter();
  if (!isAddress(word)) return emit.jumpIf(other != words[word], different);
  // Two NULLs have one address.
  emit.ifThen(other != words[word], [&] {
    const SqlValue own = decode(kernel, words)[strings_[word - bitWords_]].assumeNotNull();
    SqlValue theirs = own;
    theirs.bits = kernel.worker().devicePointer(other ^ kTopBit);
    emit.jumpIf(!equalValues(kernel, own, theirs), different);
  });
}

}  // namespace kiln
