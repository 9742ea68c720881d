#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"

namespace kiln {
namespace {

/// Not the hash of the tables, whose slots the keys of one partition must still spread over.
Value scramble(const Value& bits) {
  const Value once = (bits ^ shiftRightUnsigned(bits, 30)) * 0xBF58476D1CE4E5B9;
  const Value twice = (once ^ shiftRightUnsigned(once, 27)) * 0x94D049BB133111EB;
  return twice ^ shiftRightUnsigned(twice, 31);
}

/// A kI64 that is the same for equal values, whatever is known about them.
Value fingerprint(ValueContext& context, const SqlValue& value) {
  Emitter& emit = context.emitter();
  const Variable bits = emit.variable(emit.constant(kI64, 0x5BD1E995));
  emit.ifThen(!value.isNull, [&] {
    if (value.type().isString()) {
      bits.set(hashString(context, decode(context, value.assumeNotNull())));
      return;
    }
    const Value number = orderedInteger(value.assumeNotNull()).bits;
    const Value low = number.to(kI64);
    // The high half adds nothing to a number that fits 64 bits.
    bits.set(number.type() == kI128 ? low + scramble((number >> 64).to(kI64) ^ (low >> 63)) : low);
  });
  return bits.get();
}

/// Partition i of n consists of the partitions i * k to i * k + k - 1 of n * k.
SqlValue partitionOf(const FunctionCall& call) {
  const Int128 count = call.requireLiteral<Int128>(0);
  if (count < 1) call.unsupported("with fewer than one partition");
  Value hash = call.emitter().constant(kI64, 0);
  for (size_t i = 1; i < call.args.size(); ++i) {
    hash = scramble(hash * 31 + fingerprint(call.context, call[i]));
  }
  const Value scaled = shiftRightUnsigned(hash, 32) * call.context.argument(kI64, count);
  return SqlValue::integer(call.type, shiftRightUnsigned(scaled, 32), {0, count - 1});
}

}  // namespace

ScalarEmitters partitionFunctions() { return KILN_EMITTERS(partitionOf); }

}  // namespace kiln
