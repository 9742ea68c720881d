#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/SqlValues/Elements.h"
#include "QueryEngine/Codegen/SqlValues/Merge.h"
#include "QueryEngine/Plan/Functions.h"

namespace kiln {
namespace {

Elements elementsOf(PipelineBuilder& kernel, const Row& row, const Expr& list) {
  if ((!list.isCall("range") && !list.isCall("generate_series")) || isForeignCall(list)) {
    return Elements::ofList(kernel, row.evaluate(kernel, list));
  }
  FunctionCall series{kernel, list.function, list.type, {}, kernel.emitter().boolean(true)};
  for (const ExprPtr& arg : list.args) series.args.push_back(row.evaluate(kernel, *arg));
  if (series[0].type() != list.type.element()) series.unsupported();
  return Elements::ofSeries(series);
}

/// Each of a row's `most` elements has a position of its own, so that they keep their order.
Flow unnestedFlow(PipelineBuilder& kernel, const Flow& flow, const Value& number, Int128 most) {
  const Bounded outer(flow.position->read(kernel));
  const Int128 room = std::clamp<Int128>(
      most, 1, std::min<Int128>(kInt128Max / 2 / (outer.range().max + 1) + 1, INT64_MAX));
  const Bounded size(kernel.argument(narrowestInteger({0, room}), room), {room, room});
  const Bounded position = outer * size + minimum(Bounded(number, {0, INT64_MAX}), size - 1);
  return {.position = LazyValue::of(
              position.typed(position.range().max > INT64_MAX ? TypeId::Int128 : TypeId::Int64)),
          .maxRows = static_cast<uint64_t>(
              std::min<Int128>(flow.maxRows * std::min<Int128>(most, INT64_MAX), INT64_MAX)),
          .complete = false,
          .expands = true};
}

}  // namespace

void produceUnnest(Query& query, const Node& node, const Unnest& unnest, Consumer consume) {
  produce(query, *node.inputs[0], RowCost::Heavy, [&](PipelineBuilder& kernel, const Row& input) {
    Emitter& emit = kernel.emitter();
    std::vector<Elements> lists;
    Int128 most = 1;
    for (const auto& [column, list] : unnest.lists) {
      kernel.describe(concat("unnest ", query.text(*list)));
      most = std::max(most, lists.emplace_back(elementsOf(kernel, input, *list)).most);
    }
    const Variable number = emit.variable(emit.constant(kI64, -1));
    emit.loop([&](Label done) {
      Bool any = emit.boolean(false);
      for (const Elements& list : lists) any = any | list.hasNext();
      emit.jumpIf(!any, done);
      kernel.poll();
      number.set(number.get() + 1);
      Row row = input;
      for (size_t i = 0; i < lists.size(); ++i) {
        const Bool has = lists.size() == 1 ? emit.boolean(true) : lists[i].hasNext();
        row.bind(unnest.lists[i].column, LazyValue::of(computeIf(has, lists[i].take).nullIf(!has)));
      }
      row.flow = unnestedFlow(kernel, input.flow, number.get(), most);
      consume(kernel, row);
    });
  });
}

}  // namespace kiln
