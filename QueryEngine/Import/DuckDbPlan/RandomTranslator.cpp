// SAMPLE, over the bits that a `Draw` adds to each row.

#include "QueryEngine/Import/DuckDbPlan/Relation.h"
#include "QueryEngine/Plan/Functions.h"
#include "Shared/Text.h"

namespace kiln {

Relation translateSample(const Json& op, Relation input) {
  allowOnly(op, "SAMPLE", kOperatorKeys, {"sample_options"});
  const Json& options = member(op, "sample_options");
  allowOnly(options, "SAMPLE", {"sample_size", "is_percentage", "method", "seed"});
  if (signedOf(member(options, "seed")) != -1) unsupported("a SAMPLE with a seed");
  const Scalar size = translateConstant(member(options, "sample_size"))->value;
  const ExprPtr bits = call(std::string(kRandomBitsFunction), TypeId::UInt64, {});
  if (!flagAt(options, "is_percentage")) {
    Sort first{{{bits}}, static_cast<uint64_t>(std::get<Int128>(size))};
    return {makeNode(std::move(first), std::move(input.node)), input.columns};
  }
  if (textAt(options, "method") == "Reservoir") unsupported("a reservoir SAMPLE of a percentage");
  const ExprPtr passes = call("<", TypeId::Boolean,
                              {call("fraction_of_bits", TypeId::Double, {bits}),
                               literal(std::get<double>(size) / 100, TypeId::Double)});
  return {makeNode(Filter{{passes}}, std::move(input.node)), input.columns};
}

}  // namespace kiln
