#include "QueryEngine/Codegen/Structures/Relation.h"

namespace kiln {

void scanRelation(Kernel& kernel, const Relation& relation, std::vector<RowTest> tests, bool dense,
                  Consumer consume) {
  if (relation.present) tests.insert(tests.begin(), relation.present(kernel));
  const bool complete = tests.empty();
  kernel.generate(std::move(tests), dense, [&](const RowCursor& cursor) {
    const Lazy position = LazyValue::rowNumber(cursor.row(), relation.maxRows, &cursor);
    Row row = relation.rowAt(kernel, position);
    row.flow = {.position = position, .maxRows = relation.maxRows, .complete = complete};
    consume(kernel, row);
  });
}

void scanRelation(ProgramBuilder& builder, const Relation& relation, Consumer consume) {
  Kernel kernel(builder, "scan " + relation.name, relation.rows);
  scanRelation(kernel, relation, {}, false, consume);
}

}  // namespace kiln
