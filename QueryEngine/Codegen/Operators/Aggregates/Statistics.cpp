#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/Structures/RoundedSum.h"
#include "Shared/Text.h"

// Everything here comes from sums of values and of their products. Their subtraction cancels the
// more digits, the closer the values are to their mean. If too few are left, the query is generated
// again with exact sums.

namespace kiln {
namespace {

/// The operands of the functions of two.
constexpr size_t kY = 0;
constexpr size_t kX = 1;

/// Reads a DOUBLE from a group's states.
using Measure = std::function<Value(PipelineBuilder&, const States&)>;

Value squareRoot(const Value& x) { return floatIntrinsic("llvm.sqrt", x); }
SqlValue asDouble(const Value& x) { return SqlValue::floating(TypeId::Double, x); }

Measure rowsOf(AggregateInput& input) {
  return [count = input.count()](PipelineBuilder&, const States& states) {
    return states[count].to(kF64);
  };
}

Value absolute(const Value& x) { return floatIntrinsic("llvm.fabs", x); }

/// An exact state for each row of a window would be too large.
bool sumsExactly(const AggregateInput& input) {
  return input.kernel().builder().options().floatSums == FloatSums::Wide && !input.isInFrames();
}

size_t exactSum(AggregateInput& input, size_t operand) {
  return input.accumulate(concat("sum ", operand), roundedSumAccumulator(input.kernel()),
                          [&] { return input.value(operand).bits.bitcast(kI64); });
}

Measure sumOf(AggregateInput& input, size_t operand) {
  if (sumsExactly(input)) {
    return [sum = exactSum(input, operand)](PipelineBuilder& kernel, const States& states) {
      return roundedSumOf(kernel, states[sum]);
    };
  }
  return [sum = input.floatSum(operand)](PipelineBuilder& kernel, const States& states) {
    return sum(kernel, states).rounded();
  };
}

Measure meanOf(AggregateInput& input, size_t operand) {
  return [sum = sumOf(input, operand), rows = rowsOf(input)](PipelineBuilder& kernel,
                                                             const States& states) {
    return sum(kernel, states) / rows(kernel, states);
  };
}

/// The sum of an operand's distances from its least or its greatest value, so 0 if all are equal.
Measure unevennessOf(AggregateInput& input, size_t operand) {
  const size_t extreme =
      input.accumulate(concat("extreme ", operand), {Accumulator::Kind::Max, kI64},
                       [&] { return input.value(operand).bits.bitcast(kI64); });
  return [extreme, sum = input.floatSum(operand), rows = rowsOf(input)](PipelineBuilder& kernel,
                                                                        const States& states) {
    const DoubleSum ifEqual =
        DoubleSum::product(states[extreme].bitcast(kF64), rows(kernel, states));
    return absolute((ifEqual - sum(kernel, states)).rounded());
  };
}

Measure exactComomentOf(AggregateInput& input, size_t a, size_t b) {
  const size_t products = input.accumulate(
      concat("product ", a, b), roundedSumAccumulator(input.kernel()),
      [&] { return DoubleSum::product(input.value(a).bits, input.value(b).bits).pack(); });
  return [products, first = exactSum(input, a), second = exactSum(input, b), count = input.count(),
          isSquare = a == b](PipelineBuilder&, const States& states) {
    const Value n = states[count].to(kI64);
    const Value spread = roundedSpreadOf(states[products], states[first], states[second], n);
    // Squares that underflow can leave less than nothing.
    return (isSquare ? select(!(spread < 0), spread, 0) : spread) / n.to(kF64);
  };
}

/// The sum of the products of two operands' distances from their means.
Measure comomentOf(AggregateInput& input, size_t a, size_t b) {
  if (sumsExactly(input)) return exactComomentOf(input, a, b);
  const auto products = input.floatSum(concat("product ", a, b), [&] {
    return DoubleSum::product(input.value(a).bits, input.value(b).bits);
  });
  return [first = input.floatSum(a), second = input.floatSum(b), products, rows = rowsOf(input),
          unevenA = unevennessOf(input, a), unevenB = unevennessOf(input, b), isSquare = a == b,
          inFrames = input.isInFrames()](PipelineBuilder& kernel, const States& states) {
    const Value n = rows(kernel, states);
    const DoubleSum scaled = products(kernel, states) * DoubleSum::of(n);
    const Value spread = (scaled - first(kernel, states) * second(kernel, states)).rounded();
    const Value uneven = unevenA(kernel, states) * unevenB(kernel, states);

    // The error grows with the square of the longest chain of additions, which in the tree of a
    // window is short. It must be below 2^-30 of the spread or of what the spread could be.
    constexpr int kLongestChainInTree = 1024;
    const Value chain = inFrames ? select(n < kLongestChainInTree, n, kLongestChainInTree) : n;
    const Value needed = absolute(scaled.high) * (chain * chain + 8) * floatLike(n, 0x1p-74);
    kernel.stopIf((uneven != 0) & (absolute(spread) < needed) & (uneven / n < needed),
                  {.message = "a variance of nearly equal values over a window frame",
                   .kind = inFrames ? Failure::Kind::Unsupported : Failure::Kind::SumInDoubt});

    const Value noise = absolute(scaled.high) * floatLike(n, 0x1p-96);
    const Bool none = (uneven == 0) | (isSquare ? spread < 0 : absolute(spread) < noise);
    return select(!none, spread / n, 0);
  };
}

/// The same for one operand with itself, which must be finite.
Measure squaresOf(AggregateInput& input, size_t operand, const AggregateCall& call) {
  return [squares = comomentOf(input, operand, operand), sum = sumOf(input, operand),
          message = concat("The variance in ", call.name, " is out of range")](
             PipelineBuilder& kernel, const States& states) {
    const Value result = squares(kernel, states);
    kernel.raiseIf(!isFinite(sum(kernel, states)), message);
    kernel.refuseIf(!isFinite(result), "a variance of values whose squares overflow");
    return result;
  };
}

Finalizer variance(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty(
      [squares = squaresOf(input, 0, call), rows = rowsOf(input),
       ofSample = !call.name.ends_with("_pop"),
       root = call.name.starts_with("stddev")](PipelineBuilder& kernel, const States& states) {
        const Value n = rows(kernel, states);
        const Value result = squares(kernel, states) / (ofSample ? n - 1 : n);
        const SqlValue value = asDouble(root ? squareRoot(result) : result);
        return ofSample ? value.nullIf(n == 1) : value;
      });
}

Finalizer standardError(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty([squares = squaresOf(input, 0, call), rows = rowsOf(input)](
                               PipelineBuilder& kernel, const States& states) {
    return asDouble(squareRoot(squares(kernel, states)) / rows(kernel, states));
  });
}

Finalizer covariance(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty(
      [products = comomentOf(input, kY, kX), rows = rowsOf(input),
       ofSample = !call.name.ends_with("_pop")](PipelineBuilder& kernel, const States& states) {
        const Value n = rows(kernel, states);
        const SqlValue value = asDouble(products(kernel, states) / (ofSample ? n - 1 : n));
        return ofSample ? value.nullIf(n == 1) : value;
      });
}

Finalizer measured(AggregateInput& input, Measure measure) {
  return input.nullIfEmpty(
      [measure = std::move(measure)](PipelineBuilder& kernel, const States& states) {
        return asDouble(measure(kernel, states));
      });
}

Finalizer mean(AggregateInput& input, const AggregateCall& call) {
  return measured(input, meanOf(input, call.name.ends_with('x') ? kX : kY));
}

Finalizer sumOfSquares(AggregateInput& input, const AggregateCall& call) {
  return measured(input, squaresOf(input, call.name.ends_with('x') ? kX : kY, call));
}

Finalizer sumOfProducts(AggregateInput& input, const AggregateCall& /*call*/) {
  return measured(input, comomentOf(input, kY, kX));
}

Value divideOrNan(const Value& dividend, const Value& divisor) {
  return select(divisor != 0, dividend / divisor, floatLike(divisor, __builtin_nan("")));
}

Finalizer correlation(AggregateInput& input, const AggregateCall& call) {
  return measured(
      input, [xy = comomentOf(input, kY, kX), xx = squaresOf(input, kX, call),
              yy = squaresOf(input, kY, call)](PipelineBuilder& kernel, const States& states) {
        const Value xSpread = squareRoot(xx(kernel, states));
        return divideOrNan(xy(kernel, states), xSpread * squareRoot(yy(kernel, states)));
      });
}

Finalizer slope(AggregateInput& input, const AggregateCall& call) {
  return measured(input, [xy = comomentOf(input, kY, kX), xx = squaresOf(input, kX, call)](
                             PipelineBuilder& kernel, const States& states) {
    return divideOrNan(xy(kernel, states), xx(kernel, states));
  });
}

Finalizer intercept(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty(
      [xy = comomentOf(input, kY, kX), xx = squaresOf(input, kX, call), xMean = meanOf(input, kX),
       yMean = meanOf(input, kY)](PipelineBuilder& kernel, const States& states) {
        const Value squares = xx(kernel, states);
        const Value rise = xy(kernel, states) / squares * xMean(kernel, states);
        return asDouble(yMean(kernel, states) - rise).nullIf(squares == 0);
      });
}

Finalizer determination(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty(
      [xy = comomentOf(input, kY, kX), xx = squaresOf(input, kX, call),
       yy = squaresOf(input, kY, call)](PipelineBuilder& kernel, const States& states) {
        const Value xSquares = xx(kernel, states);
        const Value ySquares = yy(kernel, states);
        const Value r = xy(kernel, states) / (squareRoot(xSquares) * squareRoot(ySquares));
        return asDouble(select(ySquares != 0, r * r, 1)).nullIf(xSquares == 0);
      });
}

}  // namespace

AggregateEmitters statisticAggregates() {
  return KILN_EMITTERS(variance, standardError, covariance, correlation, slope, intercept,
                       determination, mean, sumOfSquares, sumOfProducts);
}

}  // namespace kiln
