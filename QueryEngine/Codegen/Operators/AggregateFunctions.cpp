#include "QueryEngine/Codegen/Operators/AggregateFunctions.h"

#include <algorithm>
#include <array>

#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/SqlValues/TypeSignature.h"
#include "QueryEngine/Plan/SortKeys.h"
#include "Shared/Text.h"
#include "Shared/Unsupported.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

bool hasName(const AggregateDefinition& definition, std::string_view name) {
  return std::ranges::count(splitText(definition.names, " "), name) != 0;
}

const AggregateDefinition* findDefinition(const AggregateCall& call) {
  std::vector<Type> types;
  for (const ExprPtr& arg : call.args) types.push_back(arg->type);
  for (const AggregateFamily& family : aggregateFamilies()) {
    for (const AggregateDefinition& definition : family.functions) {
      if (hasName(definition, call.name) &&
          TypeSignature(definition.signature).fits(types, call.type)) {
        return &definition;
      }
    }
  }
  return nullptr;
}

}  // namespace

std::span<const AggregateFamily> aggregateFamilies() {
  static const std::array kFamilies{
      AggregateFamily{"Counts, sums and extremes", totalAggregates()},
      AggregateFamily{"Statistics", statisticAggregates()},
      AggregateFamily{"The value of one row", pickingAggregates()},
      AggregateFamily{"Quantiles", quantileAggregates(), true},
      AggregateFamily{"The commonest value", modeAggregates(), true},
      AggregateFamily{"Joined strings", stringAggregates(), true},
  };
  return kFamilies;
}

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
  AggregateCall call{function.name, resultType, function.args};
  ExprPtr order;
  if (!call.args.empty() && call.args.back()->isCall(kSortKeyFunction)) {
    order = call.args.back();
    call.args.pop_back();
  }
  const AggregateDefinition* definition = findDefinition(call);
  if (definition == nullptr) call.unsupported();

  const auto perRow = std::span(call.args).first(call.args.size() - definition->constants);
  const AggregateInput::Source source{.operands = {perRow.begin(), perRow.end()},
                                      .order = definition->usesOrder ? order : nullptr,
                                      .filter = function.filter,
                                      .distinct = function.distinct,
                                      .keepsNull = definition->keepsNull};
  for (const auto& input : inputs_) {
    if (input->source() == source) return definition->define(*input, call);
  }
  return definition->define(*inputs_.emplace_back(std::make_unique<AggregateInput>(*this, source)),
                            call);
}

bool needsWholeGroup(const Aggregate::Function& function) {
  return std::ranges::any_of(aggregateFamilies(), [&](const AggregateFamily& family) {
    return family.needsWholeGroup && std::ranges::any_of(family.functions, [&](const auto& each) {
             return hasName(each, function.name);
           });
  });
}

}  // namespace kiln
