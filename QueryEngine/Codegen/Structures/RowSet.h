#pragma once

#include "QueryEngine/Codegen/Tuples/Row.h"

namespace kiln {

/// Rows in device memory that a pipeline can start from.
struct RowSet {
  std::string name;
  Slot rows;  ///< The number of positions.
  uint64_t maxRows = 0;
  std::function<Row(PipelineBuilder&, const Lazy& position)> rowAt;
  /// A column's array with an element for each position, or null. Optional.
  std::function<StoredPtr(ColumnId)> stored;
  /// Tells the positions that hold a row. If empty, all do.
  std::function<RowTest(PipelineBuilder&)> present;
};

/// Emits the rest of a pipeline for one row. It is called exactly once, while generating.
using Consumer = FunctionRef<void(PipelineBuilder&, const Row&)>;

/// Generates the pipeline of `kernel` over the rows of `set` that pass `tests`.
void scanRowSet(PipelineBuilder& kernel, const RowSet& set, std::vector<RowTest> tests, bool dense,
                Consumer consume);
/// The same in a new kernel, over all rows.
void scanRowSet(ProgramBuilder& builder, const RowSet& set, Consumer consume);

}  // namespace kiln
