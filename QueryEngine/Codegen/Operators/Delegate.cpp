#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Operators/ResultColumns.h"
#include "Shared/Text.h"

// One pipeline collects the rows, and the next the columns that the expressions read. A step of the
// host has them worked out, and leaves the values in arrays with an element for each row. For an
// aggregate, one pipeline collects the arguments, and the arrays have an element for each group.

namespace kiln {
namespace {

void addSlotsOf(const HostRows& rows, std::vector<Slot>& slots) {
  for (const ResultColumn& column : rows.columns) {
    slots.push_back(column.values);
    if (column.lengths) slots.push_back(*column.lengths);
    if (column.nulls) slots.push_back(*column.nulls);
  }
}

/// Adds the step that works out `work.exprs`, and returns its rows, which have `columns`.
RowSet addDelegation(Query& query, DelegatedRows work, const std::vector<ColumnId>& columns,
                     const std::vector<ExprPtr>& written) {
  ProgramBuilder& builder = query.builder();
  const auto layout = std::make_shared<Layout>(builder, Layout::Order::Columns);
  std::map<ColumnId, StoredPtr> results;
  for (const ColumnId id : columns)
    results[id] = layout->add(Facts::ofAny(query.plan().columns[id].type));
  layout->seal();
  const Slot rows = builder.addSlot();
  const Heap heap{builder.addSlot(), builder.addSlot(), builder.addSlot()};
  builder.program().heaps.push_back(heap);
  work.results = {.rows = rows, .heap = heap};
  for (const ColumnId id : columns) {
    work.results.columns.push_back(asResultColumn(*results[id], query.plan().columns[id]));
  }
  work.allocate = [layout, rows](Frame& frame) { layout->allocate(frame, frame[rows]); };

  HostWork step{.readsDevice = true};
  addSlotsOf(work.arguments, step.uses);
  addSlotsOf(work.results, step.uses);
  step.run = std::bind_front(builder.options().evaluateRows, std::move(work));
  for (const ExprPtr& expr : written) builder.program().delegated.push_back({expr});
  const std::string text =
      join(written, ", ", [&](const ExprPtr& expr) { return query.text(*expr); });
  builder.program().steps.push_back({{concat("delegate ", text, " to DuckDB")}, std::move(step)});

  const auto rowAt = [results](PipelineBuilder&, const Lazy& position) {
    Row row;
    for (const auto& [id, stored] : results) row.bind(id, LazyValue::load(stored, position));
    return row;
  };
  const auto stored = [results](ColumnId id) {
    return results.contains(id) ? results.at(id) : nullptr;
  };
  return {.name = "DuckDB's rows", .rows = rows, .rowAt = rowAt, .stored = stored};
}

}  // namespace

RowSet translate(Query& query, const Node& node, const Compute& compute) {
  const Node& input = *node.inputs[0];
  const RowSet rows = materialize(query, input, {.deferred = input.output},
                                  {.keepOrder = orderOf(query, input) != Order::None});
  std::vector<Plan::Output> arguments;
  const auto byPosition = [&](ColumnId id) {
    const auto position =
        std::ranges::find(arguments, id, &Plan::Output::column) - arguments.begin();
    if (position == std::ssize(arguments)) arguments.push_back({query.name(id), id});
    return columnRef(static_cast<ColumnId>(position), query.plan().columns[id].type);
  };
  DelegatedRows work;
  std::vector<ColumnId> columns;
  std::vector<ExprPtr> written;
  for (const auto& [column, value] : compute.definitions) {
    columns.push_back(column);
    work.exprs.push_back(substitute(written.emplace_back(value->args[0]), byPosition));
  }
  scanRowSet(query.builder(), rows, [&](PipelineBuilder& kernel, const Row& row) {
    kernel.describe("collect arguments for DuckDB");
    work.arguments =
        collectForHost(kernel, row, query.plan().columns, arguments, node.estimatedRows);
  });
  const RowSet values = addDelegation(query, std::move(work), columns, written);

  RowSet extended = rows;
  extended.stored = [rows, values](ColumnId id) {
    const StoredPtr own = values.stored(id);
    return own || !rows.stored ? own : rows.stored(id);
  };
  extended.rowAt = [rows, values](PipelineBuilder& kernel, const Lazy& position) {
    Row row = rows.rowAt(kernel, position);
    row.extend(values.rowAt(kernel, position));
    return row;
  };
  return extended;
}

RowSet delegateAggregate(Query& query, const Node& node, const Aggregate& aggregate) {
  DelegatedRows work{.groups = true};
  std::vector<ColumnId> columns;
  std::vector<ExprPtr> written;
  uint64_t maxRows = 1;
  const Node& input = *node.inputs[0];
  produce(query, input, RowCost::Heavy, [&](PipelineBuilder& kernel, const Row& source) {
    Row row;
    row.flow = source.flow;
    std::vector<Field> fields;
    std::vector<Plan::Output> arguments;
    const auto pass = [&](const ExprPtr& expr) {
      const auto position = static_cast<ColumnId>(fields.size());
      fields.push_back({"argument", expr->type});
      arguments.push_back({"argument", position});
      row.bind(position, source.evaluateLazily(kernel, *expr));
      return columnRef(position, expr->type);
    };
    for (const Aggregate::Key& key : aggregate.keys) {
      columns.push_back(key.column);
      work.exprs.push_back(pass(key.value));
    }
    for (const Aggregate::Function& function : aggregate.functions) {
      const Type& type = query.plan().columns[function.column].type;
      std::vector<ExprPtr> args;
      args.reserve(function.args.size());
      for (const ExprPtr& arg : function.args) args.push_back(arg->isLiteral() ? arg : pass(arg));
      const ExprPtr all = literal(Int128{1}, TypeId::Boolean);
      columns.push_back(function.column);
      written.push_back(call(function.name, type, function.args));
      work.exprs.push_back(call(function.distinct ? "aggregate_distinct" : "aggregate_all", type,
                                {call(function.name, type, std::move(args)),
                                 function.filter ? pass(function.filter) : all}));
    }
    if (fields.empty()) pass(literal(Int128{1}, TypeId::Boolean));  // Rows need a column.
    kernel.describe("collect arguments for DuckDB");
    work.arguments = collectForHost(kernel, row, fields, arguments, input.estimatedRows);
    if (!aggregate.keys.empty()) maxRows = source.flow.maxRows;
  });
  RowSet groups = addDelegation(query, std::move(work), columns, written);
  groups.maxRows = maxRows;
  return groups;
}

}  // namespace kiln
