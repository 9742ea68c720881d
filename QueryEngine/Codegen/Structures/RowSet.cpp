#include "QueryEngine/Codegen/Structures/RowSet.h"

namespace kiln {

void scanRowSet(PipelineBuilder& kernel, const RowSet& set, std::vector<RowTest> tests, bool dense,
                Consumer consume) {
  if (set.present) tests.insert(tests.begin(), set.present(kernel));
  const bool complete = tests.empty();
  kernel.generate(std::move(tests), dense, [&](const RowCursor& cursor) {
    const Lazy position = LazyValue::rowNumber(cursor.row(), set.maxRows, &cursor);
    Row row = set.rowAt(kernel, position);
    row.flow = {.position = position, .maxRows = set.maxRows, .complete = complete};
    consume(kernel, row);
  });
}

void scanRowSet(ProgramBuilder& builder, const RowSet& set, Consumer consume) {
  PipelineBuilder kernel(builder, "scan " + set.name, set.rows);
  scanRowSet(kernel, set, {}, false, consume);
}

}  // namespace kiln
