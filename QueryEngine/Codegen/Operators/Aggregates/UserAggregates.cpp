#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/SqlValues/UserFunctions.h"
#include "QueryEngine/Codegen/Structures/UserState.h"

namespace kiln {
namespace {

Value contributionTo(const UserState& state, const AggregateInput& input) {
  const std::vector<Type>& parameters = state.function().parameters;
  const auto passed = [&] {
    std::vector<Value> values;
    for (size_t i = 0; i < parameters.size(); ++i)
      appendPassed(input.kernel(), input.value(i), values);
    return values;
  };
  // A row's text may be gone by the time that its contribution is folded in, and frames keep
  // states.
  if (!input.isInFrames() && std::ranges::none_of(parameters, &Type::isString))
    return state.pack(passed());
  Emitter& emit = input.kernel().emitter();
  const Variable own = emit.variable(emit.constant(state.type(), 0));
  emit.ifThen(input.counts(), [&] { own.set(state.update(own.get(), passed())); });
  return own.get();
}

Finalizer userAggregate(AggregateInput& input, const AggregateCall& call) {
  const auto state = std::make_shared<const UserState>(
      input.kernel().emitter(), requireUserFunction(input.kernel().userFunctions(), call.name, true,
                                                    typesOf(call.args), call.type));
  const size_t position = input.accumulate(
      call.name, {.kind = Accumulator::Kind::User, .type = state->type(), .user = state},
      [&] { return contributionTo(*state, input); });
  return input.nullIfEmpty([state, position](PipelineBuilder& kernel, const States& states) {
    const UserFunction& function = state->function();
    return callForResult(
        {kernel, function.name, function.result, {}, kernel.emitter().boolean(true)}, function,
        function.name + "_finish", {state->unpack(states[position])});
  });
}

}  // namespace

AggregateEmitters userAggregates() { return KILN_EMITTERS(userAggregate); }

}  // namespace kiln
