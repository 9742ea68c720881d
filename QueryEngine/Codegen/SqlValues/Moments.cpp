// Skewness and kurtosis from the number of values and the sums of their powers, by DuckDB's
// formulas.

#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

namespace kiln {
namespace {

SqlValue skewness(const FunctionCall& call) {
  const Value n = call[0].bits.to(kF64);
  const Value share = floatLike(n, 1) / n;
  const Value sum = call[1].bits;
  const Value variance = share * (call[2].bits - sum * sum * share);
  const Value cube = variance * variance * variance;
  const Value third =
      call[3].bits - call[2].bits * 3 * sum * share + sum * sum * sum * 2 * share * share;
  const Value result = floatIntrinsic("llvm.sqrt", n * (n - 1)) / (n - 2) * share * third /
                       floatIntrinsic("llvm.sqrt", cube);
  const Bool isFlat = cube <= 0;
  call.raiseIf((n > 2) & !isFlat & !isFinite(result), "SKEW is out of range!");
  return SqlValue::floating(call.type, select(isFlat, floatLike(n, __builtin_nan("")), result))
      .nullIf(n <= 2);
}

SqlValue kurtosis(const FunctionCall& call) {
  const bool ofSample = call.name == "kurtosis_of_sums";
  const Value n = call[0].bits.to(kF64);
  const Value share = floatLike(n, 1) / n;
  const Value sum = call[1].bits;
  const Value mean = sum * share;
  const Value second = share * (call[2].bits - sum * sum * share);
  const Value fourth = share * (call[4].bits - call[3].bits * 4 * mean +
                                call[2].bits * 6 * mean * mean - sum * mean * mean * mean * 3);
  const Value ratio = fourth / (second * second);
  const Value result =
      ofSample ? (n - 1) * ((n + 1) * ratio - (n - 1) * 3) / ((n - 2) * (n - 3)) : ratio - 3;
  const Bool isUndefined = (n <= (ofSample ? 3 : 1)) | (second <= 0);
  call.raiseIf(!isUndefined & !isFinite(result), "Kurtosis is out of range!");
  return SqlValue::floating(call.type, result).nullIf(isUndefined);
}

}  // namespace

ScalarEmitters statisticFormulas() { return KILN_EMITTERS(skewness, kurtosis); }

}  // namespace kiln
