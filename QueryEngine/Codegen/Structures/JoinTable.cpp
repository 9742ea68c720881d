#include "QueryEngine/Codegen/Structures/JoinTable.h"

namespace kiln {

void MarkableJoinTable::addMarks(ProgramBuilder& builder, RowSet entries) {
  entries_ = std::move(entries);
  marks_ = builder.addSlot();
  builder.addArithmetic([marks = marks_, rows = entries_.rows](Frame& frame) {
    frame.allocateZeroed(marks, frame[rows] + 1);
  });
}

Bool MarkableJoinTable::mark(PipelineBuilder& kernel, const Value& entry) const {
  Emitter& emit = kernel.emitter();
  const Value address = kernel.writablePointer(marks_) + entry;
  const Bool marked = emit.load(kI8, address) != 0;
  emit.ifThen(!marked, [&] { emit.store(address, emit.constant(kI8, 1)); });
  return marked;
}

RowSet MarkableJoinTable::rowsMarked(bool marked) const {
  RowSet rows = entries_;
  rows.name = marked ? "matched build rows" : "unmatched build rows";
  rows.present = [marks = Array{marks_, kI8, 1}, marked](PipelineBuilder& kernel) {
    return RowTest{.inputs = {marks.testInput(kernel)},
                   .lanewise = true,
                   .passes = [marked](std::span<const Value> stored, const Bool&) {
                     return marked ? stored[0] != 0 : stored[0] == 0;
                   }};
  };
  return rows;
}

}  // namespace kiln
