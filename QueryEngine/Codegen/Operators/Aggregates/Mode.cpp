#include <algorithm>

#include "QueryEngine/Codegen/Operators/Aggregates/AggregateInput.h"
#include "QueryEngine/Codegen/Operators/Aggregates/GroupOrder.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "Shared/Text.h"

// A second table counts each value of each group, and only those counts are sorted.

namespace kiln {
namespace {

// The accumulators of that table.
constexpr size_t kOccurrences = 0;
constexpr size_t kEarliness = 1;

double estimatedPairs(const AggregateInput& input) {
  const Facts& facts = input.value().facts;
  double values = input.grouped().estimatedRows;
  if (const ColumnPtr origin = input.unread()->origin()) {
    values = origin->statistics().distinct;
  } else if (facts.type.isIntegral() || facts.isCoded()) {
    values = static_cast<double>(facts.range.span()) + 1;
  }
  return std::max(std::min(values * input.grouped().estimatedGroups, input.grouped().estimatedRows),
                  1.0);
}

GroupTablePtr countValues(const AggregateInput& input, const Range& positions) {
  PipelineBuilder& kernel = input.kernel();
  GroupTablePtr table;
  input.ifCounts([&](const Flow&) {
    const SqlValue position = input.position();
    const IrType type = position.bits.type();
    GroupedRow pair{
        .row = input.grouped().row,
        .key = input.grouped().key,
        .accumulators = {Accumulator::sum({1, 1}, input.maxRows()), {Accumulator::Kind::Max, type}},
        .contributions = {kernel.emitter().constant(kI32, 1),
                          kernel.argument(type, positions.max) - position.bits},
        .estimatedRows = input.grouped().estimatedRows,
        .estimatedGroups = estimatedPairs(input)};
    pair.key.push_back(keyPart(input.value()));
    table = aggregateAside(kernel, pair, false);
    kernel.describe(concat("count each value in ", table->kind()));
  });
  return table;
}

/// Of values that are equally common, gives the first in the source, or by the ORDER BY.
Finalizer mode(AggregateInput& input, const AggregateCall& call) {
  std::optional<bool> descending;
  if (const ExprPtr& order = input.source().order) {
    if (order->args.size() != 2 || !sameExpr(*order->args[0], *call.args[0])) {
      call.unsupported("ordered by anything but its argument");
    }
    descending = input.order()[0].descending;
  }
  const Range positions = input.position().facts.range;
  const GroupTablePtr counted = countValues(input, positions);
  const auto sorted = std::make_shared<GroupOrder>();

  input.addLater(call, [&builder = input.kernel().builder(), counted, sorted, descending, positions,
                        groups = input.grouped().estimatedGroups,
                        counts = Range{1, std::max<uint64_t>(input.maxRows(), 1)}] {
    const GroupTablePtr table = mergeReplicas(builder, counted);
    RowSet pairs = table->slots();
    pairs.name = "the counts of values";
    pairs.rowAt = [](PipelineBuilder&, const Lazy&) { return Row(); };
    scanRowSet(builder, pairs, [&](PipelineBuilder& kernel, const Row& row) {
      auto [key, states, payload] = table->groupAt(kernel, row.flow.position);
      const SqlValue value = key.back();
      key.pop_back();
      const SortKey commonest{SqlValue::integer(TypeId::Int64, states[kOccurrences], counts), true};
      const SortKey earliest{SqlValue::integer(TypeId::Int64, states[kEarliness], positions), true};
      sorted->collect(kernel, row.flow, key, LazyValue::of(value),
                      {commonest, descending ? SortKey{value, *descending} : earliest},
                      table->shape().estimatedGroups, groups);
    });
    sorted->sort();
  });
  return input.nullIfEmpty([sorted, type = call.type](PipelineBuilder& kernel,
                                                      const States& states) {
    const SqlValue value = sorted->valueAt(kernel, sorted->startOf(kernel, states.key));
    return type.isFloating() ? SqlValue::floating(type, floatFromOrdered(value.bits, type)) : value;
  });
}

}  // namespace

AggregateEmitters modeAggregates() { return KILN_EMITTERS(mode); }

}  // namespace kiln
