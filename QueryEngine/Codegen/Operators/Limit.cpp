#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"

namespace kiln {

RowSet translate(Query& query, const Node& node, const Limit& limit) {
  const Node& input = *node.inputs[0];
  const uint64_t offset = std::min<uint64_t>(limit.offset, INT64_MAX);
  const uint64_t count = std::min<uint64_t>(limit.count.value_or(INT64_MAX), INT64_MAX - offset);
  Materialization how{.keepOrder = orderOf(query, input) != Order::None};
  if (limit.count) how.wanted = offset + count;
  const RowSet all = materialize(query, input, {.deferred = node.output}, how);

  RowSet kept = all;
  kept.rows = query.builder().addSlot();
  kept.maxRows = std::min(all.maxRows, count);
  query.builder().addArithmetic([from = all.rows, to = kept.rows, offset, count](Frame& frame) {
    frame[to] = std::min(frame[from] - std::min(frame[from], offset), count);
  });
  kept.stored = nullptr;
  kept.rowAt = [all, offset](PipelineBuilder& kernel, const Lazy& position) {
    const Value row = position->read(kernel).bits.to(kI64) + kernel.argument(kI64, offset);
    return all.rowAt(kernel, LazyValue::rowNumber(row, all.maxRows));
  };
  return kept;
}

}  // namespace kiln
