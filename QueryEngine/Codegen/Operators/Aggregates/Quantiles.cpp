#include <bit>
#include <cmath>

#include "QueryEngine/Codegen/Operators/Aggregates/Ranking.h"
#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

// The arithmetic here is DuckDB's, step by step, since its rounding shows in the results.

namespace kiln {
namespace {

/// Which quantile is wanted. A negative one counts from the greatest value down.
struct QuantileFraction {
  double value = 0.5;
  Int128 numerator = 1;
  Int128 denominator = 2;  ///< 0 unless it is known exactly.
  bool descending = false;

  static QuantileFraction of(const AggregateCall& call) {
    if (call.args.size() == 1) return {};
    const Expr& given = call.constant(1);
    QuantileFraction fraction{.denominator = 0};
    if (const auto* integer = std::get_if<Int128>(&given.value)) {
      const Int128 unit = powerOfTen(given.type.scale());
      fraction = {static_cast<double>(*integer) / static_cast<double>(unit),
                  *integer < 0 ? -*integer : *integer, unit};
    } else {
      fraction.value = std::get<double>(given.value);
    }
    fraction.descending = fraction.value < 0;
    fraction.value = std::abs(fraction.value);
    if (!(fraction.value <= 1) || given.type.scale() > 18) call.unsupported("with this fraction");
    return fraction;
  }

  Value times(PipelineBuilder& kernel, const Value& count) const {
    return count.to(kF64) * kernel.argument(kF64, std::bit_cast<uint64_t>(value));
  }
  Value fromLeast(const Value& rank, const Value& count) const {
    return descending ? count - 1 - rank : rank;
  }
};

RankLookup lookupOf(AggregateInput& input, const AggregateCall& call, const Ranking::Ranks& ranks) {
  if (input.isInFrames()) return input.rankInFrames();
  if (!input.ranking) {
    input.ranking = std::make_shared<Ranking>(input);
    input.addLater(call, [ranking = input.ranking] { ranking->finish(); });
  }
  input.ranking->want(ranks);
  return [ranking = input.ranking](PipelineBuilder& kernel, const States& states,
                                   const std::vector<Value>& wanted) {
    return ranking->at(kernel, states.key, wanted);
  };
}

Finalizer discrete(AggregateInput& input, const AggregateCall& call) {
  const Ranking::Ranks ranks = [fraction = QuantileFraction::of(call)](PipelineBuilder& kernel,
                                                                       const Value& count) {
    Value above;
    if (fraction.denominator == 0) {
      above = (count.to(kF64) - fraction.times(kernel, count)).to(kI64);
    } else {
      constexpr Range kCounts{1, Int128{1} << 48};
      const Bounded share(kernel.argument(kI64, fraction.denominator - fraction.numerator),
                          {0, fraction.denominator});
      above = (Bounded(count, kCounts) * share / fraction.denominator).as(kI64);
    }
    return std::vector{fraction.fromLeast(maximum(count - above, 1) - 1, count)};
  };
  const RankLookup lookup = lookupOf(input, call, ranks);
  return input.nullIfEmpty(
      [lookup, ranks, count = input.count()](PipelineBuilder& kernel, const States& states) {
        return lookup(kernel, states, ranks(kernel, states[count].to(kI64)))[0];
      });
}

Value weighted(const Value& low, const Value& share, const Value& high) {
  return low * (floatLike(share, 1) - share) + high * share;
}

/// The value that lies `share` of the way from `low` to `high`, which have the same facts.
SqlValue interpolate(const SqlValue& low, const Value& share, const SqlValue& high) {
  const Type& type = low.type();
  if (type == TypeId::Double) return SqlValue::floating(type, weighted(low.bits, share, high.bits));
  if (type == TypeId::Float) {
    return SqlValue::floating(type, low.bits + ((high.bits - low.bits).to(kF64) * share).to(kF32));
  }
  Range range = low.facts.range;
  Value result;
  if (type.id() == TypeId::Decimal && type.precision() <= 18) {
    const Value distance = high.bits.to(kI64) - low.bits.to(kI64);
    result = low.bits.to(kI64) + (distance.to(kF64) * share).to(kI64);
  } else {
    const Value between = weighted(integerToDouble(low.bits), share, integerToDouble(high.bits));
    result =
        (type.id() == TypeId::Decimal ? between : floatIntrinsic("llvm.round", between)).to(kI128);
    // Rounding can take it a little past both.
    const Int128 slack = (std::max(range.max, -range.min) >> 50) + 1;
    range = intersect({range.min - slack, range.max + slack}, type.range());
  }
  const Bounded unclamped(
      result, result.type() == kI64 ? Range{INT64_MIN, INT64_MAX} : Range{kInt128Min, kInt128Max});
  return clamp(unclamped, type.range().min, type.range().max).within(range).typed(type);
}

Finalizer continuous(AggregateInput& input, const AggregateCall& call) {
  const QuantileFraction fraction = QuantileFraction::of(call);
  const Ranking::Ranks ranks = [fraction](PipelineBuilder& kernel, const Value& count) {
    const Value exact = fraction.times(kernel, count - 1);
    return std::vector{fraction.fromLeast(exact.to(kI64), count),
                       fraction.fromLeast(floatIntrinsic("llvm.ceil", exact).to(kI64), count)};
  };
  const RankLookup lookup = lookupOf(input, call, ranks);
  return input.nullIfEmpty([lookup, ranks, fraction, type = call.type, state = input.count()](
                               PipelineBuilder& kernel, const States& states) {
    const Value count = states[state].to(kI64);
    std::vector<SqlValue> ends = lookup(kernel, states, ranks(kernel, count));
    for (SqlValue& end : ends) {
      end = FunctionCall{kernel, "cast", type, {end}, kernel.emitter().boolean(true)}.dispatch();
    }
    const Value exact = fraction.times(kernel, count - 1);
    const Value share = exact - floatIntrinsic("llvm.floor", exact);
    return choose(kernel, share == 0, ends[0], interpolate(ends[0], share, ends[1]));
  });
}

}  // namespace

AggregateEmitters quantileAggregates() { return KILN_EMITTERS(continuous, discrete); }

}  // namespace kiln
