// A row's random bits are a hash of the run's seed and the row's place. So a pipeline that runs
// again, with more room, gives each row the same bits.

#include <random>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Tuples/KeyLayout.h"

namespace kiln {

void produceDraw(Query& query, const Node& node, const Draw& draw, RowCost cost, Consumer consume) {
  const Slot seed = query.builder().addSlot();
  query.builder().addArithmetic([seed](Frame& frame) {
    std::random_device source;
    frame[seed] = std::uniform_int_distribution<uint64_t>()(source);
  });
  produce(query, *node.inputs[0], cost, [&](PipelineBuilder& kernel, const Row& input) {
    kernel.describe("draw random bits");
    const Variable drawn = kernel.rowVariable(kI64);
    const Value place =
        mixBits(input.flow.position->read(kernel).bits.to(kI64) + kernel.argument(seed));
    Row row = input;
    for (const ColumnId column : draw.columns) {
      drawn.set(drawn.get() + 0x9E3779B97F4A7C15);
      const Value bits = mixBits(place + drawn.get());
      row.bind(column, LazyValue::of(SqlValue::integer(
                           TypeId::UInt64, (bits ^ shiftRightUnsigned(bits, 32)).toUnsigned(kI128),
                           {0, UINT64_MAX})));
    }
    consume(kernel, row);
  });
}

}  // namespace kiln
