#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "Shared/Text.h"

// Everything here comes from sums of values and of their products, which are precise enough to
// survive their subtraction.

namespace kiln {
namespace {

/// The operands of the functions of two.
constexpr size_t kY = 0;
constexpr size_t kX = 1;

/// Reads a DOUBLE from a group's states.
using Measure = std::function<Value(Kernel&, const States&)>;

Value squareRoot(const Value& x) { return floatIntrinsic("llvm.sqrt", x); }
SqlValue asDouble(const Value& x) { return SqlValue::floating(TypeId::Double, x); }

Measure rowsOf(AggregateInput& input) {
  return [count = input.count()](Kernel&, const States& states) { return states[count].to(kF64); };
}

Measure meanOf(AggregateInput& input, size_t operand) {
  return
      [sum = input.floatSum(operand), rows = rowsOf(input)](Kernel& kernel, const States& states) {
        return sum(kernel, states).rounded() / rows(kernel, states);
      };
}

/// The sum of the products of two operands' distances from their means.
Measure comomentOf(AggregateInput& input, size_t a, size_t b) {
  const auto products = input.floatSum(concat("product ", a, b), [&] {
    return DoubleSum::product(input.value(a).bits, input.value(b).bits);
  });
  return [first = input.floatSum(a), second = input.floatSum(b), products, rows = rowsOf(input),
          isSquare = a == b](Kernel& kernel, const States& states) {
    const Value n = rows(kernel, states);
    const DoubleSum scaled = products(kernel, states) * DoubleSum::of(n);
    const Value spread = (scaled - first(kernel, states) * second(kernel, states)).rounded();
    // What is left below the precision of the sums is noise, and equal values must give 0.
    const Value noise = floatIntrinsic("llvm.fabs", scaled.high) * floatLike(n, 0x1p-96);
    const Bool none =
        isSquare ? (spread < noise) | (n == 1) : floatIntrinsic("llvm.fabs", spread) < noise;
    return select(!none, spread / n, 0);
  };
}

/// The same for one operand with itself, which must be finite.
Measure squaresOf(AggregateInput& input, size_t operand, const AggregateCall& call) {
  return [squares = comomentOf(input, operand, operand), sum = input.floatSum(operand),
          message = concat("The variance in ", call.name, " is out of range")](
             Kernel& kernel, const States& states) {
    const Value result = squares(kernel, states);
    kernel.raiseIf(!isFinite(sum(kernel, states).high), message);
    kernel.refuseIf(!isFinite(result), "a variance of values whose squares overflow");
    return result;
  };
}

template <bool kSample, bool kRoot>
Finalizer variance(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty([squares = squaresOf(input, 0, call), rows = rowsOf(input)](
                               Kernel& kernel, const States& states) {
    const Value n = rows(kernel, states);
    const Value result = squares(kernel, states) / (kSample ? n - 1 : n);
    const SqlValue value = asDouble(kRoot ? squareRoot(result) : result);
    return kSample ? value.nullIf(n == 1) : value;
  });
}

Finalizer standardError(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty([squares = squaresOf(input, 0, call), rows = rowsOf(input)](
                               Kernel& kernel, const States& states) {
    return asDouble(squareRoot(squares(kernel, states)) / rows(kernel, states));
  });
}

template <bool kSample>
Finalizer covariance(AggregateInput& input, const AggregateCall& /*call*/) {
  return input.nullIfEmpty([products = comomentOf(input, kY, kX), rows = rowsOf(input)](
                               Kernel& kernel, const States& states) {
    const Value n = rows(kernel, states);
    const SqlValue value = asDouble(products(kernel, states) / (kSample ? n - 1 : n));
    return kSample ? value.nullIf(n == 1) : value;
  });
}

Finalizer measured(AggregateInput& input, Measure measure) {
  return input.nullIfEmpty([measure = std::move(measure)](Kernel& kernel, const States& states) {
    return asDouble(measure(kernel, states));
  });
}

template <size_t kOperand>
Finalizer mean(AggregateInput& input, const AggregateCall& /*call*/) {
  return measured(input, meanOf(input, kOperand));
}

template <size_t kOperand>
Finalizer sumOfSquares(AggregateInput& input, const AggregateCall& call) {
  return measured(input, squaresOf(input, kOperand, call));
}

Finalizer sumOfProducts(AggregateInput& input, const AggregateCall& /*call*/) {
  return measured(input, comomentOf(input, kY, kX));
}

Value divideOrNan(const Value& dividend, const Value& divisor) {
  return select(divisor != 0, dividend / divisor, floatLike(divisor, __builtin_nan("")));
}

Finalizer correlation(AggregateInput& input, const AggregateCall& call) {
  return measured(input, [xy = comomentOf(input, kY, kX), xx = squaresOf(input, kX, call),
                          yy = squaresOf(input, kY, call)](Kernel& kernel, const States& states) {
    const Value xSpread = squareRoot(xx(kernel, states));
    return divideOrNan(xy(kernel, states), xSpread * squareRoot(yy(kernel, states)));
  });
}

Finalizer slope(AggregateInput& input, const AggregateCall& call) {
  return measured(input, [xy = comomentOf(input, kY, kX), xx = squaresOf(input, kX, call)](
                             Kernel& kernel, const States& states) {
    return divideOrNan(xy(kernel, states), xx(kernel, states));
  });
}

Finalizer intercept(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty([xy = comomentOf(input, kY, kX), xx = squaresOf(input, kX, call),
                            xMean = meanOf(input, kX),
                            yMean = meanOf(input, kY)](Kernel& kernel, const States& states) {
    const Value squares = xx(kernel, states);
    const Value rise = xy(kernel, states) / squares * xMean(kernel, states);
    return asDouble(yMean(kernel, states) - rise).nullIf(squares == 0);
  });
}

Finalizer determination(AggregateInput& input, const AggregateCall& call) {
  return input.nullIfEmpty([xy = comomentOf(input, kY, kX), xx = squaresOf(input, kX, call),
                            yy = squaresOf(input, kY, call)](Kernel& kernel, const States& states) {
    const Value xSquares = xx(kernel, states);
    const Value ySquares = yy(kernel, states);
    const Value r = xy(kernel, states) / (squareRoot(xSquares) * squareRoot(ySquares));
    return asDouble(select(ySquares != 0, r * r, 1)).nullIf(xSquares == 0);
  });
}

constexpr std::string_view kOfOne = "DOUBLE -> DOUBLE";
constexpr std::string_view kOfTwo = "DOUBLE, DOUBLE -> DOUBLE";

constexpr AggregateDefinition kStatistics[] = {
    {"var_samp variance", kOfOne, variance<true, false>},
    {"var_pop", kOfOne, variance<false, false>},
    {"stddev_samp stddev", kOfOne, variance<true, true>},
    {"stddev_pop", kOfOne, variance<false, true>},
    {"sem", kOfOne, standardError},
    {"covar_samp", kOfTwo, covariance<true>},
    {"covar_pop", kOfTwo, covariance<false>},
    {"corr", kOfTwo, correlation},
    {"regr_slope", kOfTwo, slope},
    {"regr_intercept", kOfTwo, intercept},
    {"regr_r2", kOfTwo, determination},
    {"regr_avgx", kOfTwo, mean<kX>},
    {"regr_avgy", kOfTwo, mean<kY>},
    {"regr_sxx", kOfTwo, sumOfSquares<kX>},
    {"regr_syy", kOfTwo, sumOfSquares<kY>},
    {"regr_sxy", kOfTwo, sumOfProducts},
};

}  // namespace

std::span<const AggregateDefinition> statisticAggregates() { return kStatistics; }

}  // namespace kiln
