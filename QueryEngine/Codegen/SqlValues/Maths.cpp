#include <numbers>

#include "QueryEngine/Codegen/SqlValues/Floats.h"
#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

SqlValue asDouble(const Value& bits) { return SqlValue::floating(TypeId::Double, bits); }

/// The C library's function of that name, as the runtime supplies it.
Value library(std::string_view name, const std::vector<Value>& args) {
  return args[0].emitter().callRuntime(concat("kiln_", name), kF64, args);
}

SqlValue unary(const FunctionCall& call) { return asDouble(library(call.name, {call[0].bits})); }

SqlValue arcTangent(const FunctionCall& call) {
  return asDouble(library("atan2", {call[0].bits, call[1].bits}));
}

SqlValue power(const FunctionCall& call) {
  const Value& base = call[0].bits;
  const auto* exponent = call.literal<double>(1);
  if (exponent != nullptr && *exponent == 2) return asDouble(base * base);
  return asDouble(library("pow", {base, call[1].bits}));
}

SqlValue squareRoot(const FunctionCall& call) {
  call.raiseIf(call[0].bits < 0, "cannot take square root of a negative number");
  return asDouble(floatIntrinsic("llvm.sqrt", call[0].bits));
}

Value checkedLogarithm(const FunctionCall& call, std::string_view function, const Value& x) {
  call.raiseIf(x < 0, "cannot take logarithm of a negative number");
  call.raiseIf(x == 0, "cannot take logarithm of zero");
  return library(function, {x});
}

SqlValue logarithm(const FunctionCall& call) {
  std::string_view function = call.name == "log2" ? "log2" : "log10";
  if (call.name == "ln") function = "log";
  return asDouble(checkedLogarithm(call, function, call[0].bits));
}

SqlValue logarithmToBase(const FunctionCall& call) {
  const Value divisor = checkedLogarithm(call, "log10", call[0].bits);
  call.raiseIf(divisor == 0, "division by zero in a logarithm to base 1");
  return asDouble(checkedLogarithm(call, "log10", call[1].bits) / divisor);
}

SqlValue trigonometric(const FunctionCall& call) {
  const Value& x = call[0].bits;
  const bool isCotangent = call.name == "cot";
  call.raiseIf(isCotangent ? isInfinite(x) | (x == 0) : isInfinite(x),
               concat("input value {} is out of range for ", call.name), &call[0]);
  return isCotangent ? asDouble(floatLike(x, 1) / library("tan", {x})) : unary(call);
}

SqlValue inverseSine(const FunctionCall& call) {
  call.raiseIf(floatIntrinsic("llvm.fabs", call[0].bits) > 1,
               concat(call.name, " is undefined outside [-1,1]"));
  return unary(call);
}

SqlValue convertAngle(const FunctionCall& call) {
  const double factor = call.name == "degrees" ? 180 / std::numbers::pi : std::numbers::pi / 180;
  return asDouble(call[0].bits * floatLike(call[0].bits, factor));
}

SqlValue classify(const FunctionCall& call) {
  const Value& x = call[0].bits;
  if (call.name == "isnan") return SqlValue::boolean(x != call[0].bits);
  return SqlValue::boolean(call.name == "isinf" ? isInfinite(x) : isFinite(x));
}

}  // namespace

ScalarEmitters mathsFunctions() {
  return KILN_EMITTERS(squareRoot, unary, power, logarithm, logarithmToBase, trigonometric,
                       inverseSine, arcTangent, convertAngle, classify);
}

}  // namespace kiln
