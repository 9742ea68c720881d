#include "QueryEngine/Codegen/Generate.h"

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Operators/ResultColumns.h"
#include "Shared/Unsupported.h"

namespace kiln {
Program generateProgram(const Plan& plan, std::span<const TablePtr> tables,
                        const CodegenOptions& options) {
  KeptColumns outputs;
  for (const Plan::Output& output : plan.outputs) {
    const Type& type = plan.columns[output.column].type;
    if (type.id() == TypeId::Other) throw notSupported("a result of type ", type.name());
    outputs.deferred.push_back(output.column);
  }

  Query query(plan, tables, options);
  const auto collect = [&](PipelineBuilder& kernel, const Row& row) {
    kernel.describe("collect the result");
    query.builder().program().result =
        collectForHost(kernel, row, plan.columns, plan.outputs, plan.root->estimatedRows);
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
