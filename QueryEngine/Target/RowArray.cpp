#include "QueryEngine/Target/RowArray.h"

#include <numeric>

#include "QueryEngine/Ir/Machine.h"

namespace kiln {
namespace {

constexpr int kWordBits = 32;
/// So many rows fill whole bytes.
constexpr int kGroupRows = 8;

/// The place of a row in a packed array.
class PackedPlace {
 public:
  PackedPlace(const RowArray& from, const Value& row)
      : emit_(row.emitter()), packing_(from.packing), type_(from.type) {
    // With numbers of 32 bits, a GPU takes one instruction for each product and its sum.
    const auto wide = [](const Value& number) { return number.toUnsigned(kI32).toUnsigned(kI64); };
    const Value bit = wide(row) * packing_.bits;
    bit_ = bit.to(kI32);
    Value word = divideUnsigned(bit, kWordBits).to(kI32);
    if (packing_.framed) {
      const Value block = divideUnsigned(row.to(kI32), BitPacking::kBlockRows);
      word = word + block * (packing_.headerBytes() / 4);
      least_ = besideAnother(
          emit_.loadInvariant(type_, from.array + wide(block) * packing_.blockBytes()));
    }
    words_ = emit_.element(from.array, kI32, word) + packing_.headerBytes();
  }

  /// The elements of `count` rows. The row is a multiple of that.
  std::vector<Value> load(int count) const {
    const std::vector<Value> words = wordsOf(count * packing_.bits);
    std::vector<Value> elements;
    for (int bit = 0; bit < count * packing_.bits; bit += packing_.bits) {
      const Value& low = words[bit / kWordBits];
      const Value own = bit % kWordBits + packing_.bits > kWordBits
                            ? bitsFrom(low, words[bit / kWordBits + 1], bit % kWordBits)
                            : shiftRightUnsigned(low, bit % kWordBits);
      const Value stored = (own & packing_.mask()).toUnsigned(type_);
      elements.push_back(packing_.framed ? stored + least_ : stored);
    }
    return elements;
  }

 private:
  /// The next `bits`, which begin at a multiple of that number.
  std::vector<Value> wordsOf(int bits) const {
    const int mostSkew = kWordBits - std::gcd(bits, kWordBits);
    const int lanes = bits % (2 * kWordBits) == 0 ? 2 : 1;
    std::vector<Value> words;
    for (int bit = 0; bit < bits + mostSkew; bit += lanes * kWordBits) {
      const Value loaded = emit_.loadInvariant(kI32.vector(lanes), words_ + bit / 8);
      if (bit > 0) besideAnother(loaded);
      for (int i = 0; i < lanes; ++i)
        words.push_back(lanes > 1 ? emit_.extractLane(loaded, i) : loaded);
    }
    if (mostSkew == 0) return words;
    words.push_back(emit_.constant(kI32, 0));
    for (int i = 0; i * kWordBits < bits; ++i) words[i] = bitsFrom(words[i], words[i + 1], bit_);
    return words;
  }

  Emitter& emit_;
  BitPacking packing_;
  IrType type_;
  Value bit_;    ///< Modulo a word.
  Value words_;  ///< The address of the one that has that bit.
  Value least_;
};

Value loadOwn(const RowArray& from, const Value& row) {
  if (from.packing) return PackedPlace(from, row).load(1)[0];
  return row.emitter().loadInvariant(from.type, from.array + row * from.stride);
}

}  // namespace

Value RowArray::load(const Value& row) const {
  if (!previous) return loadOwn(*this, row);
  const Value stored = loadOwn(*this, maximum(row - 1, 0));
  return select(row == 0, ~stored, stored);
}

Value RowArray::loadVector(const Value& row, int lanes) const {
  Emitter& emit = row.emitter();
  Value all = packing ? emit.constant(type.vector(lanes), 0)
                      : emit.loadInvariant(type.vector(lanes), array + row * stride);
  for (int lane = 0; packing && lane < lanes;) {
    for (const Value& element : PackedPlace(*this, row + lane).load(kGroupRows))
      all = withLane(all, lane++, element);
  }
  return previous ? pushLane(all, load(row)) : all;
}

}  // namespace kiln
