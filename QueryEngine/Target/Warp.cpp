#include "QueryEngine/Target/Warp.h"

#include "Shared/Text.h"

namespace kiln {

Value Warp::special(std::string_view name) const {
  return emit_.callIntrinsic(concat("llvm.nvvm.read.ptx.sreg.", name), kI32, {});
}

Value Warp::activeLanes() const { return emit_.callIntrinsic("llvm.nvvm.activemask", kI32, {}); }

Bool Warp::any(const Bool& condition) const {
  return Bool(
      emit_.callIntrinsic("llvm.nvvm.vote.any.sync", kI1, {emit_.constant(kI32, -1), condition}));
}

void Warp::synchronize() const {
  emit_.callIntrinsic("llvm.nvvm.bar.warp.sync", kVoid, {emit_.constant(kI32, -1)});
}

Value Warp::shuffle(std::string_view mode, const Value& value, const Operand& lane, int bound,
                    const Operand& lanes) const {
  return emit_.callIntrinsic(concat("llvm.nvvm.shfl.sync.", mode, ".i32"), kI32,
                             {emit_.materialize(lanes, kI32), value, emit_.materialize(lane, kI32),
                              emit_.constant(kI32, bound)});
}

Value Warp::from(const Value& source, const Value& value, const Operand& lanes) const {
  const IrType whole = IrType::integer(value.type().bits);
  const Value bits = value.bitcast(whole);
  Value result = emit_.constant(whole, 0);
  for (int shift = 0; shift < whole.bits; shift += 32) {
    const Value word = shiftRightUnsigned(bits, shift).toUnsigned(kI32);
    result = result | (shuffle("idx", word, source, kLanes - 1, lanes).toUnsigned(whole) << shift);
  }
  return result.bitcast(value.type());
}

void Warp::transpose(const Value& tag, std::span<const Value> words,
                     FunctionRef<void(const Value&, const Value&, const Value&)> take) const {
  const Value lanes = activeLanes();
  const Value rank = countOnes(lanes & special("lanemask.lt"));
  const auto count = static_cast<Int128>(words.size());
  emit_.forRange(
      emit_.constant(kI32, 0), count, 1,
      [&](const Value& round) {
        const Value item = round * countOnes(lanes) + rank;
        const Value owner = divideUnsigned(item, count);
        const Value position = item - owner * count;
        Value source =
            emit_.constant(kI32, 0);  // Becomes the last lane with `owner` lanes below it.
        for (int step = kLanes / 2; step > 0; step /= 2) {
          const Value below = countOnes(lanes & ((emit_.constant(kI32, 1) << (source + step)) - 1));
          source = select(below <= owner, source + step, source);
        }
        Value word = from(source, words[0], lanes);
        for (size_t i = 1; i < words.size(); ++i)
          word = select(position == i, from(source, words[i], lanes), word);
        take(word, position, from(source, tag, lanes));
      },
      Unroll::Never);
}

Value Warp::where(const Bool& condition, const Operand& lanes) const {
  return emit_.callIntrinsic("llvm.nvvm.vote.ballot.sync", kI32,
                             {emit_.materialize(lanes, kI32), condition});
}

Bool Warp::mergeEqual(std::span<const Value> key, std::vector<Value>& values,
                      FunctionRef<Value(size_t, const Value&, const Value&)> combine) const {
  constexpr int kEnoughRepeats = 8;
  const Value lanes = activeLanes();
  const Value below = lanes & special("lanemask.lt");
  const Value neighbour = select(below == 0, lane(), countLeadingZeros(below) ^ 31);
  const Value digest = key[0].to(kI32);
  const Value repeats = where(from(neighbour, digest, lanes) == digest, lanes);

  std::vector<Variable> totals;
  totals.reserve(values.size());
  for (const Value& value : values) totals.push_back(emit_.variable(value));
  const Variable counts = emit_.variable(emit_.boolean(true));
  emit_.ifThen(countOnes(repeats) > kEnoughRepeats, [&] {
    Value equal = lanes;
    for (const Value& word : key) {
      const std::string name = concat("llvm.nvvm.match.any.sync.i", word.type().bits);
      equal = equal & emit_.callIntrinsic(name, kI32, {lanes, word});
    }
    counts.set((equal & below) == 0);
    // In each round every second lane with a key hands its values to the one before it.
    const Variable rank = emit_.variable(countOnes(equal & below));
    const Variable later = emit_.variable(equal & special("lanemask.gt"));
    emit_.whileLoop([&] { return where(later.get() != 0, lanes) != 0; },
                    [&] {
                      const Bool takes = later.get() != 0;
                      const Value giver = select(takes, countTrailingZeros(later.get()), lane());
                      for (size_t i = 0; i < totals.size(); ++i) {
                        const Value own = totals[i].get();
                        totals[i].set(select(takes, combine(i, own, from(giver, own, lanes)), own));
                      }
                      later.set(later.get() & ~where((rank.get() & 1) != 0, lanes));
                      rank.set(rank.get() >> 1);
                    });
  });
  for (size_t i = 0; i < values.size(); ++i) values[i] = totals[i].get();
  return counts.test();
}

Value Warp::runningSum(const Value& value) const {
  Value sum = value;
  for (int distance = 1; distance < kLanes; distance *= 2) {
    sum = sum + select(lane() >= distance, shuffle("up", sum, distance, 0, -1), 0);
  }
  return sum;
}

}  // namespace kiln
