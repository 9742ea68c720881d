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

Value Warp::runningSum(const Value& value) const {
  Value sum = value;
  for (int distance = 1; distance < kLanes; distance *= 2) {
    sum = sum + select(lane() >= distance, shuffle("up", sum, distance, 0, -1), 0);
  }
  return sum;
}

}  // namespace kiln
