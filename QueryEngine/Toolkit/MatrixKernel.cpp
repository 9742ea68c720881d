#include "QueryEngine/Toolkit/MatrixKernel.h"

#include <bit>
#include <cstddef>
#include <limits>

namespace kiln::detail {
namespace {

constexpr int32_t kFloatInfinity = 0x7F800000;

/// A Feistel network permutes the numbers of twice `halfBits` bits, and repeating it until the
/// number is that of a row permutes the rows. So a shuffle needs neither a sort nor memory.
Value shuffledRow(const device::UnitCode& code, const Value& row) {
  constexpr int kRounds = 8;
  constexpr int64_t kOdd[] = {0x2545F4914F6CDD1D, 0x5851F42D4C957F2D, 0x14057B7EF767814F};
  Emitter& emit = code.emit;
  const Value halfBits = code.words[kMatrixHalfBits];
  const Value mask = (emit.constant(kI64, 1) << halfBits) - 1;
  const Variable number = emit.variable(row);
  emit.ifThen(halfBits != 0, [&] {
    emit.loop([&](Label found) {
      Value left = shiftRightUnsigned(number.get(), halfBits);
      Value right = number.get() & mask;
      Value key = code.words[kMatrixSeed];
      for (int round = 0; round < kRounds; ++round) {
        key = key * kOdd[1] + kOdd[2];
        Value hash = (right + key) * kOdd[0];
        hash = (hash ^ shiftRightUnsigned(hash, 32)) * kOdd[1];
        left = std::exchange(right, left ^ (shiftRightUnsigned(hash, 32) & mask));
      }
      number.set((left << halfBits) | right);
      emit.jumpIf(lessUnsigned(number.get(), code.words[kMatrixRows]), found);
    });
  });
  return number.get();
}

Bool isValidAt(Emitter& emit, const Value& validity, const Value& index) {
  const Variable valid = emit.variable(emit.boolean(true));
  emit.ifThen(validity != 0, [&] {
    const Value byte = emit.load(kI8, validity.to(kPtr) + (index >> 3)).toUnsigned(kI64);
    valid.set(((byte >> (index & 7)) & 1) != 0);
  });
  return valid.test();
}

/// The bits of a FLOAT with no sign, without their last `count`: to the nearest, a tie to even.
Value roundedBits(const Value& bits, int count) {
  return (bits + ((1 << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Value float16Of(Emitter& emit, const Value& magnitude) {
  constexpr int32_t kBiasDifference = (127 - 15) << 23;
  constexpr int32_t kLeastNormal = kBiasDifference + (1 << 23);
  // The last place of 0.5 is that of the subnormal numbers, so this sum rounds to it.
  const Value subnormal = (magnitude.bitcast(kF32) + emit.floating(kF32, 0.5)).bitcast(kI32) -
                          std::bit_cast<int32_t>(0.5F);
  return select(magnitude < kLeastNormal, subnormal, roundedBits(magnitude - kBiasDifference, 13));
}

Checked narrowed(Emitter& emit, const Value& bits, Narrowing narrowing) {
  const bool isHalf = narrowing == Narrowing::Float16;
  const int32_t infinity = isHalf ? 0x7C00 : 0x7F80;
  const Value magnitude = bits & std::numeric_limits<int32_t>::max();
  const Value rounded = isHalf ? float16Of(emit, magnitude) : roundedBits(magnitude, 16);
  const Value withoutSign = select(magnitude <= kFloatInfinity, minimum(rounded, infinity), 0x7FFF);
  return {(withoutSign | ((bits >> 16) & 0x8000)).to(kI16),
          (magnitude < kFloatInfinity) & (rounded >= infinity)};
}

/// Writes one row of the matrix, column after column.
void emitMatrixRow(const device::UnitCode& code, IrType from, Narrowing narrowing) {
  Emitter& emit = code.emit;
  const Value zero = emit.constant(kI64, 0);
  const IrType to = narrowing == Narrowing::None ? from : kI16;
  const Value nan = emit.constant(to, (Int128{1} << (to.bits - 1)) - 1);  // In every type of float.
  const Value row = shuffledRow(code, code.units[0].index);
  const Variable next = emit.variable(code.units[0].index * code.words[kMatrixFeatures]);

  emit.forRange(zero, code.words[kMatrixColumnCount], 1, [&](const Value& column) {
    const auto field = [&](size_t offset) {
      return emit.load(kI64,
                       code.pointers[kMatrixColumns] + column * sizeof(MatrixColumn) + offset);
    };
    const auto fail = [&](MatrixFault fault) {
      emit.store(code.pointers[kMatrixFault],
                 (column << kMatrixFaultBits) | static_cast<int>(fault));
    };
    const Value offsets = field(offsetof(MatrixColumn, offsets));
    const Value validity = field(offsetof(MatrixColumn, validity));
    const Value values = field(offsetof(MatrixColumn, values)).to(kPtr);
    const Value features = field(offsetof(MatrixColumn, features));

    const Variable hasItems =
        emit.variable(isValidAt(emit, field(offsetof(MatrixColumn, rowValidity)), row));
    const Variable first = emit.variable(row * features);
    const Variable count = emit.variable(features);
    emit.ifThen((offsets != 0) & hasItems.test(), [&] {
      const auto offsetOf = [&](const Value& index) {
        return emit.load(kI32, emit.element(offsets.to(kPtr), kI32, index)).to(kI64);
      };
      first.set(offsetOf(row));
      emit.ifThen(offsetOf(row + 1) - first.get() != features, [&] {
        fail(MatrixFault::Uneven);
        count.set(zero);
      });
    });

    emit.forRange(zero, count.get(), 1, [&](const Value& feature) {
      const Value item = first.get() + feature;
      const Value target = emit.element(code.pointers[kMatrixValues], to, next.get() + feature);
      emit.block([&](Label done) {
        emit.ifThen(hasItems.test(), [&] {
          emit.ifThen(isValidAt(emit, validity, item), [&] {
            Value value = emit.load(from, emit.element(values, from, item));
            if (narrowing != Narrowing::None) {
              const Checked narrow = narrowed(emit, value, narrowing);
              emit.ifRarely(narrow.overflowed, [&] { fail(MatrixFault::TooLarge); });
              value = narrow.result;
            }
            emit.store(target, value);
            emit.jump(done);
          });
        });
        emit.store(target, nan);
        emit.ifRarely(code.words[kMatrixNullIsNan] == 0, [&] { fail(MatrixFault::Null); });
      });
    });
    next.set(next.get() + features);
  });
}

}  // namespace

device::UnitKernel generateMatrixKernel(const device::Device& device, int bytes,
                                        Narrowing narrowing) {
  return {device, "matrix", kMatrixWords, 1, [=](const device::UnitCode& code) {
            code.emit.ifThen(code.units[0].isNew,
                             [&] { emitMatrixRow(code, IrType::integer(8 * bytes), narrowing); });
          }};
}

}  // namespace kiln::detail
