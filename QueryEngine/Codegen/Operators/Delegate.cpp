#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Operators/ResultColumns.h"
#include "Shared/Text.h"

// One pipeline collects the rows, and the next the columns that the expressions read. A step of the
// host has them worked out, and leaves the values in arrays with an element for each row.

namespace kiln {
namespace {

Facts factsOfAny(const Type& type) {
  Facts facts{.type = type, .nullable = true};
  if (!type.isFloating()) facts.range = type.isString() ? Range{0, INT32_MAX} : type.range();
  return facts;
}

void addSlotsOf(const HostRows& rows, std::vector<Slot>& slots) {
  for (const ResultColumn& column : rows.columns) {
    slots.push_back(column.values);
    if (column.lengths) slots.push_back(*column.lengths);
    if (column.nulls) slots.push_back(*column.nulls);
  }
}

}  // namespace

RowSet translate(Query& query, const Node& node, const Compute& compute) {
  ProgramBuilder& builder = query.builder();
  const Node& input = *node.inputs[0];
  const RowSet rows = materialize(query, input, {.deferred = input.output},
                                  {.keepOrder = orderOf(query, input) != Order::None});

  DelegatedRows work;
  std::vector<Plan::Output> arguments;
  const auto byPosition = [&](ColumnId id) {
    const auto position =
        std::ranges::find(arguments, id, &Plan::Output::column) - arguments.begin();
    if (position == std::ssize(arguments)) arguments.push_back({query.name(id), id});
    return columnRef(static_cast<ColumnId>(position), query.plan().columns[id].type);
  };
  const auto layout = std::make_shared<Layout>(builder, Layout::Order::Columns);
  std::map<ColumnId, StoredPtr> results;
  std::vector<std::string> texts;
  for (const auto& [column, value] : compute.definitions) {
    builder.program().delegated.push_back({value->args[0]});
    texts.push_back(query.text(*value->args[0]));
    work.exprs.push_back(substitute(value->args[0], byPosition));
    results[column] = layout->add(factsOfAny(value->type));
  }
  layout->seal();
  scanRowSet(builder, rows, [&](PipelineBuilder& kernel, const Row& row) {
    kernel.describe("collect arguments for DuckDB");
    work.arguments = collectForHost(kernel, row, query.plan(), arguments, node.estimatedRows);
  });
  const Heap heap{builder.addSlot(), builder.addSlot(), builder.addSlot()};
  builder.program().heaps.push_back(heap);
  work.results = {.rows = rows.rows, .heap = heap};
  for (const auto& [column, value] : compute.definitions) {
    work.results.columns.push_back(asResultColumn(*results[column], query.plan().columns[column]));
  }

  HostWork step{.readsDevice = true};
  addSlotsOf(work.arguments, step.uses);
  addSlotsOf(work.results, step.uses);
  step.run = [work = std::move(work), layout,
              evaluate = builder.options().evaluateRows](Frame& frame) {
    layout->allocate(frame, frame[work.results.rows]);
    evaluate(work, frame);
  };
  builder.program().steps.push_back(
      {{concat("delegate ", join(texts, ", ", std::identity()), " to DuckDB")}, std::move(step)});

  RowSet extended = rows;
  extended.stored = [rows, results](ColumnId id) -> StoredPtr {
    if (const auto own = results.find(id); own != results.end()) return own->second;
    return rows.stored ? rows.stored(id) : nullptr;
  };
  extended.rowAt = [rows, results](PipelineBuilder& kernel, const Lazy& position) {
    Row row = rows.rowAt(kernel, position);
    for (const auto& [id, stored] : results) row.bind(id, LazyValue::load(stored, position));
    return row;
  };
  return extended;
}

}  // namespace kiln
