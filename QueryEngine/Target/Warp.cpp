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

Value Warp::runningSum(const Value& value) const {
  Value sum = value;
  for (int distance = 1; distance < kLanes; distance *= 2) {
    sum = sum + select(lane() >= distance, shuffle("up", sum, distance, 0, -1), 0);
  }
  return sum;
}

}  // namespace kiln
