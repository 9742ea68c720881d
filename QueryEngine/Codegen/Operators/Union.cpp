#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

namespace kiln {

RowSet concatenate(
    Query& query, std::vector<RowSet> parts, std::vector<ColumnId> columns,
    std::function<SqlValue(PipelineBuilder&, size_t part, const Row&, size_t)> valueOf) {
  std::vector<Slot> sizes;
  std::vector<Slot> ends;
  uint64_t maxRows = 0;
  for (const RowSet& part : parts) {
    sizes.push_back(part.rows);
    ends.push_back(query.builder().addSlot());
    maxRows = std::min<uint64_t>(maxRows + part.maxRows, INT64_MAX);
  }
  query.builder().addArithmetic([sizes, ends](Frame& frame) {
    uint64_t total = 0;
    for (size_t i = 0; i < sizes.size(); ++i) frame[ends[i]] = total += frame[sizes[i]];
  });

  auto rowAt = [parts = std::move(parts), columns = std::move(columns),
                valueOf = std::move(valueOf), ends](PipelineBuilder& kernel, const Lazy& position) {
    Emitter& emit = kernel.emitter();
    const Value index = position->read(kernel).bits.toUnsigned(kI64);
    std::vector<MergedValue> merged(columns.size(), MergedValue(kernel));
    emit.block([&](Label done) {
      for (size_t part = 0; part < parts.size(); ++part) {
        const bool isLast = part + 1 == parts.size();
        emit.ifThen(isLast ? emit.boolean(true) : index < kernel.argument(ends[part]), [&] {
          const Value within = part == 0 ? index : index - kernel.argument(ends[part - 1]);
          const Row row =
              parts[part].rowAt(kernel, LazyValue::rowNumber(within, parts[part].maxRows));
          for (size_t i = 0; i < columns.size(); ++i)
            merged[i].assign(valueOf(kernel, part, row, i));
          emit.jump(done);
        });
      }
    });
    Row row;
    for (size_t i = 0; i < columns.size(); ++i)
      row.bind(columns[i], LazyValue::of(merged[i].result()));
    return row;
  };
  return {.name = "a union", .rows = ends.back(), .maxRows = maxRows, .rowAt = std::move(rowAt)};
}

RowSet translate(Query& query, const Node& node, const UnionAll& all) {
  std::vector<RowSet> parts;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Node& input = *node.inputs[i];
    parts.push_back(materialize(query, input, {.deferred = all.sources[i]},
                                {.keepOrder = orderOf(query, input) != Order::None}));
  }
  return concatenate(query, std::move(parts), all.columns,
                     [&all](PipelineBuilder& kernel, size_t part, const Row& row, size_t column) {
                       return row[all.sources[part][column]]->read(kernel);
                     });
}

}  // namespace kiln
