#include "QueryEngine/Codegen/Operators/AggregateFunctions.h"

#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Plan/Functions.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"

namespace kiln {

void AggregateCall::unsupported(std::string_view detail) const {
  throw notSupported("the aggregate ", name, '(',
                     join(args, ", ", [](const ExprPtr& arg) { return arg->type.name(); }), ')',
                     detail.empty() ? "" : " ", detail);
}

const Expr& AggregateCall::constant(size_t position) const {
  if (!args[position]->isLiteral() || isNull(args[position]->value)) {
    unsupported("with an argument that is NULL or not a constant");
  }
  return *args[position];
}

AggregateFunctions::AggregateFunctions(PipelineBuilder& kernel, GroupedRow& grouped,
                                       LaterSteps* later)
    : kernel_(kernel), grouped_(grouped), later_(later) {}

AggregateFunctions::~AggregateFunctions() = default;

Finalizer AggregateFunctions::add(const Aggregate::Function& function, const Type& resultType) {
  static const auto kEmitters =
      byName({totalAggregates(), statisticAggregates(), pickingAggregates(), quantileAggregates(),
              modeAggregates(), stringAggregates(), userAggregates()});
  const auto args = withoutOrder(function.args);
  const AggregateCall call{function.name, resultType, {args.begin(), args.end()}};
  const Overload* row = findOverload(FunctionKind::Aggregate, call.name, typesOf(args), call.type);
  if (row == nullptr) call.unsupported();

  const bool ordered = row->has(Fact::UsesOrder) && args.size() < function.args.size();
  const AggregateInput::Source source{
      .operands = {args.begin(), args.end() - (row->has(Fact::LastIsConstant) ? 1 : 0)},
      .order = ordered ? function.args.back() : nullptr,
      .filter = function.filter,
      .distinct = function.distinct,
      .keepsNull = row->has(Fact::KeepsNull)};
  const auto define = kEmitters.at(row->emitter);
  for (const auto& input : inputs_) {
    if (input->source() == source) return define(*input, call);
  }
  return define(*inputs_.emplace_back(std::make_unique<AggregateInput>(*this, source)), call);
}

}  // namespace kiln
