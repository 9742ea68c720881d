// Hashes with DuckDB's values, and what is made of hashed or random bits.

#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/SqlValues/Items.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "QueryEngine/Codegen/SqlValues/Strings.h"
#include "Shared/Packed.h"

namespace kiln {
namespace {

SqlValue unsignedWord(const Value& bits) {
  return SqlValue::integer(TypeId::UInt64, bits.toUnsigned(kI128), {0, UINT64_MAX});
}

Value stir(const Value& bits) { return (bits ^ shiftRightUnsigned(bits, 32)) * 0xd6e8feb86659fd93; }

Value mixed(const Value& bits) {
  const Value twice = stir(stir(bits));
  return twice ^ shiftRightUnsigned(twice, 32);
}

Value hashOf(const FunctionCall& call, const SqlValue& value) {
  Emitter& emit = call.emitter();
  const Type& type = value.type();
  if (type == TypeId::Interval) {
    const Interval given = Interval::of(value);
    const Bounded days = given.days + given.micros / kMicrosPerDay;
    return mixed((given.months + days / 30).as(kI64)) ^ mixed((days % 30).as(kI64)) ^
           mixed((given.micros % kMicrosPerDay).as(kI64));
  }
  if (type.isString()) {
    const Variable hash = emit.variable(value.length.to(kI64) * 0xc6a4a7935bd1e995 ^ 0xe17a1465);
    forEachPiece(call.context, value, [&](const Value& at, const Value& size, Label) {
      hash.set(emit.callRuntime("kiln_fold_words", kI64, {hash.get(), value.bits + at, size}));
    });
    return mixed(hash.get());
  }
  Value bits = value.bits;
  if (type.isFloating()) {
    bits = select(bits == bits, bits + 0, floatLike(bits, __builtin_nan("")))
               .bitcast(IrType::integer(bits.type().bits));
  }
  if (packedWidth(type) < 16)
    return mixed(packedWidth(type) == 8 ? bits.to(kI64) : bits.to(kI32).toUnsigned(kI64));
  return mixed(bits.to(kI64)) ^ mixed((bits.to(kI128) >> 64).to(kI64));
}

SqlValue hashValues(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  Value all;
  for (const SqlValue& arg : call.args) {
    const Variable own = emit.variable(emit.constant(kI64, 0xbf58476d1ce4e5b9));
    emit.ifThen(call.live & !arg.isNull, [&] { own.set(hashOf(call, decode(call.context, arg))); });
    all = all.exists() ? stir(all) ^ own.get() : own.get();
  }
  return unsignedWord(all);
}

/// The address of the digest's bytes.
Value digestOf(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  const Value state = emit.stackBytes(32);
  const auto absorb = [&](const Value& at, const Value& size, Label) {
    emit.callRuntime(call.name == "sha256" ? "kiln_sha256" : "kiln_md5", kVoid,
                     {state, call[0].bits + at, at, size,
                      (size < ValueContext::kBytesPerPoll).toUnsigned(kI32)});
  };
  forEachPiece(call.context, call[0], absorb, kBytewiseCost);
  return state;
}

SqlValue digestText(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  const int bytes = call.name == "sha256" ? 32 : 16;
  const Value digest = digestOf(call);
  const SqlValue text = allocateString(call, Bounded(emit, Int128{2} * bytes), true);
  emit.forRange(emit.constant(kI32, 0), bytes, 4, [&](const Value& at) {
    emit.callRuntime(
        "kiln_write_hex", kPtr,
        {text.bits + at * 2,
         emit.callIntrinsic("llvm.bswap", kI32, {emit.load(kI32, digest + at)}).toUnsigned(kI64),
         emit.constant(kI32, 8)});
  });
  return text;
}

SqlValue digestNumber(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  const Value digest = digestOf(call);
  if (call.name != "md5_number")
    return unsignedWord(emit.load(kI64, digest + (call.name == "md5_number_lower" ? 8 : 0)));
  const SqlValue bytes = allocateString(call, Bounded(emit, 16), false);
  for (const int at : {0, 8})
    emit.callRuntime("kiln_store_word", kVoid,
                     {bytes.bits + at, emit.load(kI64, digest + at), emit.constant(kI32, 8)});
  return call.ofType(bytes.as(Type::opaque("UHUGEINT")), call.type);
}

SqlValue fractionOfBits(const FunctionCall& call) {
  const Value top = shiftRightUnsigned(call[0].bits.to(kI64), 11).to(kF64);
  return SqlValue::floating(call.type, top * floatLike(top, 0x1p-53));
}

/// Of version 4.
SqlValue uuidOfBits(const FunctionCall& call) {
  const Value high = (call[0].bits.to(kI64) & ~Int128{0xF000}) | 0x4000;
  const Value low = shiftRightUnsigned(call[1].bits.to(kI64), 2) | INT64_MIN;
  return SqlValue::integer(call.type, (high.to(kI128) << 64) | low.toUnsigned(kI128),
                           call.type.range());
}

// DuckDB's HyperLogLog has 64 registers. An entry is a register, and a rank that a hash gives it.
constexpr int kRegisters = 64;
constexpr int kHighestRank = 59;

SqlValue sketchEntry(const FunctionCall& call) {
  const Value hash = call[0].bits.to(kI64);
  const Value rank =
      countTrailingZeros(shiftRightUnsigned(hash, 6) | (Int128{1} << (kHighestRank - 1))) + 1;
  return SqlValue::integer(call.type, rank * kRegisters + (hash & (kRegisters - 1)),
                           {0, (kHighestRank + 1) * kRegisters - 1});
}

/// By Ertl's estimator. Its term for registers of the highest rank is left out, as it is below
/// 2^-58.
SqlValue sketchEstimate(const FunctionCall& call) {
  Emitter& emit = call.emitter();
  const Value ranks = emit.stackBytes(kRegisters);
  for (int at = 0; at < kRegisters; at += 8) emit.store(ranks + at, emit.constant(kI64, 0));
  forEachItem(call.context, call[0], [&](const Item& item, Label) {
    const Value entry = call.ofType(item.value, TypeId::Int32).bits;
    const Value rank = ranks + (entry & (kRegisters - 1));
    emit.store(rank, maximum(emit.load(kI8, rank), ((entry >> 6) & 63).to(kI8)));
  });
  const Value one = emit.constant(kF64, 1);
  const Variable sum = emit.variable(emit.constant(kF64, 0));
  const Variable empty = emit.variable(sum.get());
  emit.forRange(emit.constant(kI32, 0), kRegisters, 1, [&](const Value& i) {
    const Value rank = emit.load(kI8, ranks + i).to(kI64);
    sum.set(sum.get() +
            select(rank != 0, one / (emit.constant(kI64, 1) << rank).toUnsigned(kF64), 0));
    empty.set(empty.get() + select(rank == 0, one / kRegisters, 0));
  });
  const Variable sigma = emit.variable(empty.get());
  emit.forRange(emit.constant(kI32, 0), 16, 1, [&](const Value& i) {
    empty.set(empty.get() * empty.get());
    sigma.set(sigma.get() + empty.get() * (emit.constant(kI32, 1) << i).to(kF64));
  });
  const Value estimate = floatLike(one, 0.721347520444481703680 * kRegisters * kRegisters) /
                         (sum.get() + sigma.get() * kRegisters);
  return SqlValue::integer(
      call.type,
      floatIntrinsic("llvm.round", select(estimate < INT64_MAX / 2, estimate, 0)).to(kI64),
      {0, INT64_MAX});
}

}  // namespace

ScalarEmitters hashFunctions() {
  return KILN_EMITTERS(hashValues, digestText, digestNumber, fractionOfBits, uuidOfBits,
                       sketchEntry, sketchEstimate);
}

}  // namespace kiln
