#include "QueryEngine/Codegen/Generate.h"

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"
#include "Shared/Unsupported.h"

namespace kiln {
namespace {

/// A copy of a plain string in the kernel's heap, so that the host fetches all strings at once.
SqlValue copyToHeap(PipelineBuilder& kernel, const SqlValue& text) {
  Emitter& emit = kernel.emitter();
  const Variable bytes = emit.variable(emit.constant(kPtr, 0));
  emit.ifThen(!text.isNull, [&] {
    bytes.set(kernel.allocateBytes(text.length));
    copyString(kernel, bytes.get(), text.assumeNotNull());
  });
  SqlValue copy = text;
  copy.bits = bytes.get();
  return copy;
}

void collectResult(Query& query, PipelineBuilder& kernel, const Row& input) {
  const Plan& plan = query.plan();
  Row row = input;
  KeptColumns kept;
  for (const Plan::Output& output : plan.outputs) {
    kept.copied.push_back(output.column);
    if (!query.builder().traits().sharesHostMemory && row[output.column]->facts().isPlainString() &&
        row[output.column] == input[output.column]) {
      row.bind(output.column, LazyValue::of(copyToHeap(kernel, row[output.column]->read(kernel))));
    }
  }
  kernel.describe("collect the result");
  RowBuffer buffer(kernel, row, kept);
  buffer.append(kernel, plan.root->estimatedRows, [] { return std::vector<Cell>(); });

  Program& program = query.builder().program();
  program.resultRows = buffer.rows();
  if (!query.builder().traits().sharesHostMemory) program.resultHeap = kernel.heap();
  for (const Plan::Output& output : plan.outputs) {
    const StoredColumn& stored = *buffer.columns().copyOf(output.column);
    const auto slotOf = [](const ArrayPtr& array) {
      return array ? std::optional(array->address) : std::nullopt;
    };
    program.result.push_back({.name = output.name,
                              .facts = stored.facts,
                              .values = stored.values->address,
                              .width = stored.values->stride,
                              .base = stored.base,
                              .lengths = slotOf(stored.lengths),
                              .nulls = slotOf(stored.nulls)});
    program.result.back().facts.type = plan.columns[output.column].type;
  }
}

}  // namespace

Program generateProgram(const Plan& plan, std::span<const TablePtr> tables,
                        const CodegenOptions& options) {
  KeptColumns outputs;
  for (const Plan::Output& output : plan.outputs) {
    const Type& type = plan.columns[output.column].type;
    if (type == TypeId::Other) throw notSupported("a result of type ", type.name());
    outputs.deferred.push_back(output.column);
  }

  Query query(plan, tables, options);
  const auto collect = [&](PipelineBuilder& kernel, const Row& row) {
    collectResult(query, kernel, row);
  };
  const Node& root = *plan.root;
  Program& program = query.builder().program();
  PendingSort restoreOrder;
  produce(query, root, RowCost::Heavy, [&](PipelineBuilder& kernel, const Row& row) {
    program.keepsEveryRow = row.flow.complete;
    if (row.flow.complete || orderOf(query, root) == Order::None) return collect(kernel, row);
    restoreOrder = collectForSort(kernel, row, outputs, {{row.flow.position->read(kernel)}},
                                  root.estimatedRows);
  });
  program.firstRangedStep = program.steps.size() - 1;
  program.estimatedRows = root.estimatedRows;
  if (restoreOrder) scanRowSet(query.builder(), restoreOrder(std::nullopt), collect);
  return std::move(program);
}

}  // namespace kiln
