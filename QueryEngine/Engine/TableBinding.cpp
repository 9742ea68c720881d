#include "QueryEngine/Engine/TableBinding.h"

#include <algorithm>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

TablePtr emptyTable(const TableSchema& schema) {
  std::vector<Field> exported = schema.fields;
  for (Field& field : exported) {
    if (field.type.id() == TypeId::Other) field.type = TypeId::Int32;
  }
  return std::make_shared<Table>(
      schema.name, std::make_shared<ArrowSource>(arrowSchema(exported),
                                                 std::vector<Owned<ArrowArray>>(), schema.fields));
}

/// Where names repeat, the position decides.
size_t findField(const Table& table, const Field& wanted, size_t position) {
  const std::vector<Field>& fields = table.schema();
  if (position >= fields.size() || fields[position].name != wanted.name) {
    position = std::ranges::find(fields, wanted.name, &Field::name) - fields.begin();
  }
  const std::string column = concat("olumn \"", wanted.name, "\" of table \"", table.name(), '"');
  if (position == fields.size())
    throw InputError(concat("The plan reads c", column, ", which is missing"));
  const Type& type = fields[position].type;
  if (type.id() == TypeId::Other) {
    throw UnsupportedError(
        concat('C', column, " has the type ", type.name(), ", which Kiln lacks"));
  }
  if (type != wanted.type) {
    throw InputError(concat('C', column, " is ", type.name(), ", but the plan takes it for ",
                            wanted.type.name()));
  }
  return position;
}

QueryInput bindScans(const PlanDocument& document, const Definitions& definitions,
                     FunctionRef<TablePtr(const TableSchema&)> whenMissing) {
  QueryInput input{.plan = clonePlan(document.plan), .functions = definitions.functions};
  forEachNode(input.plan, [&](Node& node) {
    auto* scan = node.as<Scan>();
    if (scan == nullptr) return;
    const TableSchema& schema = document.tables[scan->table];
    const auto entry = definitions.tables.find(schema.name);
    const TablePtr table =
        entry != definitions.tables.end() ? entry->second.table : whenMissing(schema);
    scan->table = std::ranges::find(input.tables, table) - input.tables.begin();
    if (scan->table == input.tables.size()) input.tables.push_back(table);
    for (Scan::Binding& binding : scan->columns) {
      binding.field = findField(*table, schema.fields[binding.field], binding.field);
    }
  });
  return input;
}

}  // namespace

PlanDocument withoutUnusedColumns(const PlanDocument& document) {
  PlanDocument pruned = document.clone();
  pruneColumns(pruned.plan);
  return pruned;
}

std::set<std::string> tablesOf(const PlanDocument& document) {
  std::set<std::string> names;
  forEachNode(document.plan, [&](const Node& node) {
    if (const auto* scan = node.as<Scan>()) names.insert(document.tables[scan->table].name);
  });
  return names;
}

QueryInput bindTables(const PlanDocument& document, const Definitions& definitions) {
  return bindScans(document, definitions, [](const TableSchema& table) -> TablePtr {
    throw InputError(concat("There is no table or stream \"", table.name, '"'));
  });
}

QueryInput bindOrStandIn(const PlanDocument& document, const Definitions& definitions) {
  return bindScans(document, definitions, &emptyTable);
}

}  // namespace kiln
