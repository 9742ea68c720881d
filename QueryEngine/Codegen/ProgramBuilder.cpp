#include "QueryEngine/Codegen/ProgramBuilder.h"

#include "QueryEngine/Codegen/Tuples/StoredColumn.h"

namespace kiln {

Slot ProgramBuilder::addSlot(uint64_t initial) {
  program_.slots.push_back(initial);
  return {static_cast<uint32_t>(program_.slots.size() - 1)};
}

Slot ProgramBuilder::addWideSlot(Int128 initial) {
  const Slot low = addSlot(static_cast<uint64_t>(initial));
  addSlot(static_cast<uint64_t>(initial >> 64));
  return low;
}

void ProgramBuilder::addArithmetic(std::function<void(Frame&)> run) {
  program_.steps.push_back({.work = HostWork{.run = std::move(run)}});
}

void ProgramBuilder::claimSteps(size_t first, const Node& node) {
  for (Step& step : std::span(program_.steps).subspan(first)) {
    if (step.owner == nullptr) step.owner = &node;
  }
}

StoredPtr ProgramBuilder::stored(const ColumnPtr& column) {
  StoredPtr& known = stored_[column.get()];
  if (!known) {
    program_.columns.push_back({column, addSlot(), addSlot(), addSlot()});
    known = describeColumn(*this, program_.columns.back());
  }
  return known;
}

Slot ProgramBuilder::rankIndex(const ColumnPtr& column) {
  program_.rankIndexes.push_back({column, addSlot()});
  return program_.rankIndexes.back().words;
}

}  // namespace kiln
