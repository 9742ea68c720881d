#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

// The operators that rows come from.

namespace kiln {
namespace {

RowSet rowSetOfColumns(Query& query, std::string name, uint64_t rows,
                       std::map<ColumnId, StoredPtr> columns) {
  const auto shared = std::make_shared<const std::map<ColumnId, StoredPtr>>(std::move(columns));
  return {.name = std::move(name),
          .rows = query.builder().addSlot(rows),
          .maxRows = rows,
          .rowAt =
              [shared](PipelineBuilder&, const Lazy& position) {
                Row row;
                for (const auto& [id, column] : *shared) {
                  row.bind(id, LazyValue::load(column, position));
                }
                return row;
              },
          .stored = [shared](ColumnId column) { return shared->at(column); }};
}

}  // namespace

RowSet translate(Query& query, const Node& /*node*/, const Scan& scan) {
  const Table& table = query.table(scan);
  std::map<ColumnId, StoredPtr> columns;
  for (const auto& [field, column] : scan.columns) {
    columns[column] = query.builder().stored(table.column(field));
  }
  return rowSetOfColumns(query, table.name(), table.rows(), std::move(columns));
}

RowSet translate(Query& query, const Node& /*node*/, const SharedScan& scan) {
  const RowSet& source = query.shared(scan.index);
  RowSet renamed = source;
  renamed.rowAt = [&source, &scan](PipelineBuilder& kernel, const Lazy& position) {
    const Row original = source.rowAt(kernel, position);
    Row row;
    for (const auto& [from, column] : scan.columns) row.bind(column, original[from]);
    return row;
  };
  renamed.stored = [&source, &scan](ColumnId id) -> StoredPtr {
    for (const auto& [from, column] : scan.columns) {
      if (column == id && source.stored) return source.stored(from);
    }
    return nullptr;
  };
  return renamed;
}

RowSet translate(Query& query, const Node& /*node*/, const Values& values) {
  const auto allLiterals = [](const std::vector<ExprPtr>& row) {
    return std::all_of(row.begin(), row.end(), [](const ExprPtr& e) { return e->isLiteral(); });
  };
  if (!std::all_of(values.rows.begin(), values.rows.end(), allLiterals)) {
    const RowSet oneRow = rowSetOfColumns(query, "values", 1, {});
    return concatenate(
        query, std::vector(values.rows.size(), oneRow), values.columns,
        [&values](PipelineBuilder& kernel, size_t part, const Row& row, size_t column) {
          return row.evaluate(kernel, *values.rows[part][column]);
        });
  }
  std::map<ColumnId, StoredPtr> columns;
  for (size_t i = 0; i < values.columns.size(); ++i) {
    std::vector<Scalar> scalars;
    scalars.reserve(values.rows.size());
    for (const std::vector<ExprPtr>& row : values.rows) scalars.push_back(row[i]->value);
    const ColumnId id = values.columns[i];
    columns[id] = query.builder().stored(makeColumn(query.plan().columns[id].type, scalars));
  }
  return rowSetOfColumns(query, "values", values.rows.size(), std::move(columns));
}

RowSet translate(Query& query, const Node& /*node*/, const Series& series) {
  const Int128 last =
      series.start + Int128{series.step} * (std::max<uint64_t>(series.count, 1) - 1);
  const Range range = Range{series.start, series.start}.unite({last, last});
  return {.name = "a series",
          .rows = query.builder().addSlot(series.count),
          .maxRows = series.count,
          .rowAt = [&series, range](PipelineBuilder& kernel, const Lazy& position) {
            const Value value =
                position->read(kernel).bits.to(kI64) * kernel.argument(kI64, series.step) +
                kernel.argument(kI64, series.start);
            Row row;
            row.bind(series.column, LazyValue::of(SqlValue::integer(TypeId::Int64, value, range)));
            return row;
          }};
}

}  // namespace kiln
