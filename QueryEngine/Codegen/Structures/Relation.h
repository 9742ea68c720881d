#pragma once

#include "QueryEngine/Codegen/Tuples/Row.h"

namespace kiln {

/// Rows in device memory that a pipeline can start from.
struct Relation {
  std::string name;
  Slot rows;  ///< The number of positions.
  uint64_t maxRows = 0;
  std::function<Row(Kernel&, const Lazy& position)> rowAt;
  /// A column's array with an element for each position, or null. Optional.
  std::function<StoredPtr(ColumnId)> stored;
  /// Tells the positions that hold a row. If empty, all do.
  std::function<RowTest(Kernel&)> present;
};

/// Emits the rest of a pipeline for one row. It is called exactly once, while generating.
using Consumer = FunctionRef<void(Kernel&, const Row&)>;

/// Generates the pipeline of `kernel` over the rows of `relation` that pass `tests`.
void scanRelation(Kernel& kernel, const Relation& relation, std::vector<RowTest> tests, bool dense,
                  Consumer consume);
/// The same in a new kernel, over all rows.
void scanRelation(ProgramBuilder& builder, const Relation& relation, Consumer consume);

}  // namespace kiln
