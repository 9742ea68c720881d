#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/SqlValues/Calendar.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/Structures/RoundedSum.h"
#include "QueryEngine/Codegen/Structures/ScaledSum.h"
#include "Shared/Forced.h"
#include "Shared/Packed.h"

namespace kiln {
namespace {

Finalizer count(AggregateInput& input, const AggregateCall& call) {
  const Range range{0, input.maxGroupRows()};
  return [count = input.count(), type = call.type, range](PipelineBuilder& kernel,
                                                          const States& states) {
    const Bounded rows(states[count], range);
    const FunctionCall result{kernel, "count", type, {}, kernel.emitter().boolean(true)};
    return (type == TypeId::UInt32 ? result.checked(rows, type.range(), "Overflow in a count")
                                   : rows)
        .typed(type);
  };
}

/// Reads an integer sum from a group's states.
using IntegerTotal = std::function<Bounded(PipelineBuilder&, const States&)>;

IntegerTotal integerSum(AggregateInput& input, std::string_view name, const Bounded& value,
                        bool ofDoubles = false) {
  Accumulator accumulator = Accumulator::sum(value.range(), input.maxGroupRows());
  accumulator.ofDoubles = ofDoubles;
  const size_t state = input.accumulate(name, accumulator, [&] { return value.bits(); });
  const Range range =
      rangeOfSum(value.range(), input.maxGroupRows()).value_or(Range{kInt128Min, kInt128Max});
  const ExprPtr sum = call("sum", TypeId::Int128, input.source().operands);
  return [state, range, sum](PipelineBuilder& kernel, const States& states) {
    const Value& total = states[state];
    if (total.type().bits > 128) {
      const Expr* outer = std::exchange(kernel.currentCall, sum.get());
      const auto arguments = std::exchange(kernel.currentArguments, {});
      kernel.raiseIf(total.to(kI128).to(total.type()) != total,
                     "Overflow in a sum: it does not fit a HUGEINT");
      kernel.currentCall = outer;
      kernel.currentArguments = arguments;
    }
    return Bounded(total, range);
  };
}

IntegerTotal integerSum(AggregateInput& input) {
  return integerSum(input, "sum", Bounded(input.value()));
}

Finalizer sumOfIntegers(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty(
      [sum = integerSum(input), type = call.type](PipelineBuilder& kernel, const States& states) {
        return sum(kernel, states).typed(type);
      });
}

/// It must be added quicker than doubles, and often enough to risk a second try.
std::optional<ScaledSum> scaledSumOf(const AggregateInput& input, bool isQuicker, Forced choice) {
  constexpr double kFewestRows = 1 << 22;
  const bool pays = isQuicker && input.grouped().estimatedRows >= kFewestRows;
  if (input.kernel().builder().options().floatSums != FloatSums::Scaled ||
      !(pays || isForced(choice)))
    return std::nullopt;
  return ScaledSum::of(input.value().facts, input.maxRows());
}

std::function<Value(PipelineBuilder&, const States&)> roundedSum(AggregateInput& input) {
  // Frames are folded in a fixed order, so a smaller state gives the same bits every time too.
  if (input.isInFrames()) {
    return [sum = input.floatSum()](PipelineBuilder& kernel, const States& states) {
      return sum(kernel, states).rounded();
    };
  }
  const Target::Traits& traits = input.kernel().builder().traits();
  const GroupedRow& grouped = input.grouped();
  if (const auto scaled =
          scaledSumOf(input, traits.addsWordsAtOnce && !grouped.key.empty(), Forced::ScaledSums)) {
    const Bounded value =
        scaled->integerOf(input.kernel(), input.value().bits.to(kF64), input.counts());
    return [scaled, sum = integerSum(input, "scaled sum", value, true)](PipelineBuilder& kernel,
                                                                        const States& states) {
      return scaled->rounded(kernel, sum(kernel, states).as(kI128));
    };
  }
  constexpr double kMostSlicedGroups = 1 << 14;  // Their states are larger, and must stay in cache.
  if (const auto scaled =
          scaledSumOf(input, grouped.estimatedGroups <= kMostSlicedGroups, Forced::SlicedSums);
      scaled && traits.hasVectors && scaled->suitsSlices(input.maxRows())) {
    const Accumulator slices{Accumulator::Kind::SlicedSum,
                             IrType::integer(64 * ScaledSum::kSlices.lanes)};
    const size_t sum = input.accumulate("sliced sum", slices, [&] {
      return scaled->slicesOf(input.kernel(), input.value().bits.to(kF64), input.counts());
    });
    return [scaled, sum](PipelineBuilder& kernel, const States& states) {
      return scaled->rounded(kernel, ScaledSum::integerOfSlices(states[sum]));
    };
  }
  const size_t sum = input.accumulate("rounded sum", roundedSumAccumulator(input.kernel()),
                                      [&] { return input.value().bits.to(kF64).bitcast(kI64); });
  return [sum](PipelineBuilder& kernel, const States& states) {
    return roundedSumOf(kernel, states[sum]);
  };
}

Finalizer sumOfFloats(AggregateInput& input, const AggregateCall& /*call*/) {
  return input.nullIfEmpty(
      [sum = roundedSum(input)](PipelineBuilder& kernel, const States& states) {
        return SqlValue::floating(TypeId::Double, sum(kernel, states));
      });
}

Finalizer averageOfIntegers(AggregateInput& input, const AggregateCall& /*call*/) {
  return input.nullIfEmpty(
      [sum = integerSum(input), type = typeOfSum(input.value().type()), count = input.count(),
       counts = Range{0, input.maxRows()}](PipelineBuilder& kernel, const States& states) {
        std::vector args{sum(kernel, states).typed(type),
                         Bounded(states[count], counts).typed(TypeId::Int64)};
        return FunctionCall{kernel, "average_of", TypeId::Double, std::move(args),
                            kernel.emitter().boolean(true)}
            .dispatch();
      });
}

Finalizer averageOfFloats(AggregateInput& input, const AggregateCall& /*call*/) {
  return input.nullIfEmpty([sum = roundedSum(input), count = input.count()](PipelineBuilder& kernel,
                                                                            const States& states) {
    return SqlValue::floating(TypeId::Double, sum(kernel, states) / states[count].to(kF64));
  });
}

/// As in DuckDB, a half rounds down, and anything before 1970 toward it.
Finalizer averageOfMoments(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty(
      [sum = integerSum(input), count = input.count(), type = call.type,
       range = input.value().facts.range](PipelineBuilder& kernel, const States& states) {
        const Value total = sum(kernel, states).as(kI128);
        const Value n = states[count].to(kI128);
        const Value quotient = total / n;
        return SqlValue::integer(
            type, quotient + (total - quotient * n > (n >> 1)).toUnsigned(kI128), range);
      });
}

/// What the division of one field leaves over goes to the next, in DuckDB's way.
Finalizer averageOfIntervals(AggregateInput& input, const AggregateCall& /*call*/) {
  const Interval value = Interval::of(input.value());
  const std::array sums{integerSum(input, "months", value.months),
                        integerSum(input, "days", value.days),
                        integerSum(input, "micros", value.micros)};
  return input.nullIfEmpty(
      [sums, count = input.count()](PipelineBuilder& kernel, const States& states) {
        const Value n = states[count].to(kI64);
        const auto field = [&](size_t position, const Range& allowed) {
          const Bounded total = sums.at(position)(kernel, states);
          kernel.refuseIf(total.isOutside(allowed), "avg of intervals whose sum overflows");
          return total.as(kI64);
        };
        const Value months = field(0, kInt32Range);
        const Value days = field(1, kInt32Range);
        const Value micros = field(2, kInt64Range);
        const Value monthDays = months % n * 30;
        const Value dayMicros = (days % n + monthDays % n) * kMicrosPerDay;
        return Interval{Bounded(months / n, kInt32Range),
                        Bounded(days / n + monthDays / n, kInt32Range),
                        Bounded(micros / n + micros % n + dayMicros / n, kInt64Range)}
            .packed();
      });
}

/// Flips a float's bits so that they order as unsigned numbers, -0.0 below 0.0 and NaN on top.
Value orderedBits(const Value& number) {
  const IrType type = IrType::integer(number.type().bits);
  const Int128 sign = Int128{1} << (type.bits - 1);
  const Value bits = select(number == number, number.bitcast(type), sign - 1);
  return bits ^ ((bits >> (type.bits - 1)) | sign);
}

Value floatOfOrderedBits(const Value& ordered, IrType floatType) {
  const int top = ordered.type().bits - 1;
  return (ordered ^ ((~ordered >> top) | (Int128{1} << top))).bitcast(floatType);
}

/// The least is found as the greatest of values that are turned upside down.
Finalizer extreme(AggregateInput& input, const AggregateCall& call) {
  const bool least = call.name == "min" || call.name == "bool_and";
  const SqlValue& value = input.value();
  const Facts facts = value.facts;
  const std::string_view name = least ? "min" : "max";
  if (facts.isPlainString()) {
    const auto kind = least ? Accumulator::Kind::LeastString : Accumulator::Kind::GreatestString;
    const size_t state = input.accumulate(name, {.kind = kind, .type = kI128, .neverZero = true},
                                          [&] { return packString(input.kernel(), value); });
    return input.nullIfEmpty([state, facts](PipelineBuilder&, const States& states) {
      return unpackString(states[state], facts.range.max, facts.ascii);
    });
  }
  if (facts.type.isFloating()) {
    const size_t state = input.accumulate(
        name, {Accumulator::Kind::Max, IrType::integer(facts.irType().bits)},
        [&] { return least ? ~orderedBits(value.bits) : orderedBits(value.bits); });
    return input.nullIfEmpty([state, facts, least](PipelineBuilder&, const States& states) {
      const Value ordered = least ? ~states[state] : states[state];
      return SqlValue::floating(facts.type, floatOfOrderedBits(ordered, facts.irType()));
    });
  }
  const IrType type = facts.irType();
  const IrType stateType = narrowestInteger({0, static_cast<Int128>(facts.range.span() / 2)});
  const Int128 origin = least ? facts.range.max : facts.range.min;
  const size_t state = input.accumulate(name, {Accumulator::Kind::Max, stateType}, [&] {
    const Value from = input.kernel().argument(type, origin);
    return (least ? from - value.bits : value.bits - from).toUnsigned(stateType);
  });
  return input.nullIfEmpty(
      [state, facts, type, origin, least](PipelineBuilder& kernel, const States& states) {
        const Value from = kernel.argument(type, origin);
        const Value distance = states[state].toUnsigned(type);
        return SqlValue{.facts = facts,
                        .bits = least ? from - distance : from + distance,
                        .isNull = kernel.emitter().boolean(false)};
      });
}

/// Zero is an accumulator's neutral value, so `bit_and` collects the bits that some row has clear.
Finalizer combineFlags(AggregateInput& input, const AggregateCall& call) {
  const int bits = 8 * packedWidth(call.type);
  const Int128 flip = call.name == "bit_and" ? -1 : 0;
  const Accumulator word{call.name == "bit_xor" ? Accumulator::Kind::Xor : Accumulator::Kind::Or,
                         bits <= 32 ? kI32 : kI64};
  std::vector<size_t> words;
  for (int shift = 0; shift < bits; shift += 64) {
    words.push_back(input.accumulate(concat(call.name, shift), word, [&] {
      return (input.value().bits.to(kI128) >> shift).to(word.type) ^ flip;
    }));
  }
  return input.nullIfEmpty([=, type = call.type](PipelineBuilder&, const States& states) {
    Value all = states[words[0]].toUnsigned(kI128);
    if (words.size() > 1) all = all | (states[words[1]].toUnsigned(kI128) << 64);
    const Value own = (all ^ flip).to(IrType::integer(bits));
    return SqlValue::integer(type, type.range().min < 0 ? own : own.toUnsigned(kI128),
                             type.range());
  });
}

}  // namespace

AggregateEmitters totalAggregates() {
  return KILN_EMITTERS(count, sumOfIntegers, sumOfFloats, averageOfIntegers, averageOfFloats,
                       averageOfMoments, averageOfIntervals, extreme, combineFlags);
}

}  // namespace kiln
