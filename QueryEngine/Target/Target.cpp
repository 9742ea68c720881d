#include "QueryEngine/Target/Target.h"

namespace kiln {

Value RowTest::Input::load(const Value& row, int lanes) const {
  Emitter& emit = row.emitter();
  const Value own = emit.loadInvariant(type.vector(lanes), array + row * stride);
  if (!previous) return own;
  const Value stored = emit.loadInvariant(type, array + maximum(row - 1, 0) * stride);
  const Value before = select(row == 0, ~stored, stored);
  return lanes == 1 ? before : pushLane(own, before);
}

}  // namespace kiln
