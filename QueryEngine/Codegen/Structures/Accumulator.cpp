#include "QueryEngine/Codegen/Structures/Accumulator.h"

#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/Structures/DoubleSum.h"
#include "QueryEngine/Codegen/Structures/RoundedSum.h"
#include "QueryEngine/Codegen/Structures/ScaledSum.h"
#include "QueryEngine/Codegen/Structures/UserState.h"
#include "Shared/Log.h"

namespace kiln {
namespace {

Value pickString(PipelineBuilder& kernel, const Value& a, const Value& b, bool least) {
  Emitter& emit = kernel.emitter();
  const Variable picked = emit.variable(a | b);
  emit.ifThen((a != 0) & (b != 0), [&] {
    const SqlValue first = unpackString(a, INT32_MAX, false);
    const SqlValue second = unpackString(b, INT32_MAX, false);
    picked.set(a);
    kernel.cutShortIfStopped([&] {
      const Bool beats =
          least ? lessValues(kernel, second, first) : lessValues(kernel, first, second);
      picked.set(select(beats, b, a));
    });
  });
  return picked.get();
}

}  // namespace

void addByWords(PipelineBuilder& kernel, const std::vector<Value>& addresses, const Value& value) {
  Emitter& emit = kernel.emitter();
  const IrType type = IrType::integer(value.type().bits / static_cast<int>(addresses.size()));
  Value carry = emit.constant(type, 0);
  for (int shift = 0; const Value& address : addresses) {
    const Value word = (value >> shift).to(type) + carry;
    const Variable carried = emit.variable(lessUnsigned(word, carry));
    emit.ifThen(word != 0, [&] {
      const Value before = atomicUpdate(AtomicOp::Add, address, word, kernel.atomicScope());
      carried.set(lessUnsigned(before + word, word));
    });
    carry = carried.get().toUnsigned(type);
    shift += type.bits;
  }
}

std::vector<IrType> typesFor(const std::vector<Accumulator>& accumulators, uint64_t rows) {
  std::vector<IrType> types;
  types.reserve(accumulators.size());
  for (const Accumulator& accumulator : accumulators) types.push_back(accumulator.typeFor(rows));
  return types;
}

std::optional<Range> rangeOfSum(const Range& range, uint64_t rows) {
  Range total;
  const auto count = static_cast<Int128>(rows);
  if (__builtin_mul_overflow(std::min<Int128>(range.min, 0), count, &total.min) ||
      __builtin_mul_overflow(std::max<Int128>(range.max, 0), count, &total.max)) {
    return std::nullopt;
  }
  return total;
}

Value packString(PipelineBuilder& kernel, const SqlValue& text) {
  kernel.keepStrings();
  const Value sizeAndFlag = text.length.toUnsigned(kI64) | (Int128{1} << 32);
  return text.bits.toUnsigned(kI64).toUnsigned(kI128) | (sizeAndFlag.toUnsigned(kI128) << 64);
}

SqlValue unpackString(const Value& packed, Int128 maxBytes, bool ascii) {
  return SqlValue::string(packed.to(kI64).to(kPtr), (packed >> 64).to(kI32), maxBytes, ascii);
}

Accumulator Accumulator::sum(const Range& range, uint64_t maxRows) {
  Accumulator sum{
      .kind = Kind::Sum, .range = range, .neverZero = !range.contains(0), .maxRows = maxRows};
  sum.type = sum.typeFor(maxRows);
  return sum;
}

IrType Accumulator::typeFor(uint64_t rows) const {
  if (kind != Kind::Sum) return type;
  const std::optional<Range> total = rangeOfSum(range, std::max<uint64_t>(rows, 1));
  return total ? narrowestInteger(*total) : IrType::integer(192);
}

Value Accumulator::convert(const Value& value, IrType target) const {
  if (staysInTable() || user) return value;
  if (kind == Kind::SlicedSum) return value.bitcast(target);
  return kind == Kind::Sum && range.min < 0 ? value.to(target) : value.toUnsigned(target);
}

Value Accumulator::combine(PipelineBuilder& kernel, const Value& a, const Value& b) const {
  switch (kind) {
    case Kind::Sum:
      return a + b;
    case Kind::BoundedSum:
      return addBoundedSums(a, b);
    case Kind::FloatSum:
      return (DoubleSum::unpack(a) + DoubleSum::unpack(b)).pack();
    case Kind::SlicedSum:
      return (a.bitcast(ScaledSum::kSlices) + b.bitcast(ScaledSum::kSlices)).bitcast(type);
    case Kind::Or:
      return a | b;
    case Kind::Xor:
      return a ^ b;
    case Kind::Max:
      return maximumUnsigned(a, b);
    case Kind::User:
      return user->combine(a, b);
    default:
      KILN_CHECK(!staysInTable());
      return pickString(kernel, a, b, kind == Kind::LeastString);
  }
}

bool Accumulator::needsLock() const {
  const bool adds =
      kind == Kind::Sum || kind == Kind::WideSum || holdsDoubles() || (user && user->onlyAdds());
  return !adds && type.bits > 64;
}

Bool Accumulator::mayChange(PipelineBuilder& kernel, const Value& address,
                            const Value& value) const {
  if (kind != Kind::Max) return value != 0;
  // The highest word never decreases, whatever is being written to the others.
  const Value highest =
      atomicLoad(kI64, address + (type.bytes() - 8), Ordering::Relaxed, kernel.atomicScope());
  return (value != 0) & lessEqualUnsigned(highest, (value >> (type.bits - 64)).to(kI64));
}

Bool Accumulator::updateShared(PipelineBuilder& kernel, const Value& address,
                               const Value& value) const {
  Emitter& emit = kernel.emitter();
  const std::string_view scope = kernel.atomicScope();
  if (kind == Kind::BoundedSum) return addToSharedBoundedSum(kernel, address, value);
  if (user) {
    user->combineShared(address, value, scope);
  } else if (kind == Kind::Max) {
    emit.ifThen(lessUnsigned(atomicLoad(type, address, Ordering::Relaxed, scope), value),
                [&] { atomicUpdate(AtomicOp::MaxUnsigned, address, value, scope); });
  } else if (kind == Kind::Or || kind == Kind::Xor) {
    emit.ifThen(value != 0, [&] {
      atomicUpdate(kind == Kind::Or ? AtomicOp::Or : AtomicOp::Xor, address, value, scope);
    });
  } else if (kind == Kind::WideSum) {
    addToWideSum(kernel, address, value);
  } else if (kind == Kind::SlicedSum) {
    for (int lane = 0; lane < ScaledSum::kSlices.lanes; ++lane) {
      atomicUpdate(AtomicOp::Add, address + lane * sizeof(double),
                   emit.extractLane(value.bitcast(ScaledSum::kSlices), lane), scope);
    }
  } else if (kind == Kind::FloatSum) {
    // The value that the addition found tells exactly what it rounded away.
    const DoubleSum part = DoubleSum::unpack(value);
    emit.ifThen(value != 0, [&] {
      const Value before = atomicUpdate(AtomicOp::Add, address, part.high, scope);
      const Value lost = DoubleSum::sum(before, part.high).low + part.low;
      emit.ifThen(lost != 0,
                  [&] { atomicUpdate(AtomicOp::Add, address + sizeof(double), lost, scope); });
    });
  } else {
    std::vector<Value> words;
    for (int byte = 0; byte < type.bytes(); byte += 8) words.push_back(address + byte);
    addByWords(kernel, words, value);
  }
  return emit.boolean(false);
}

}  // namespace kiln
