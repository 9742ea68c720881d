#include "QueryEngine/Codegen/Operators/ResultColumns.h"

#include <algorithm>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Codegen/SqlValues/StringPasses.h"

namespace kiln {
namespace {

/// A copy of a plain string in the kernel's heap, so that the host fetches all strings at once.
SqlValue copyToHeap(PipelineBuilder& kernel, const SqlValue& text) {
  Emitter& emit = kernel.emitter();
  const Variable bytes = emit.variable(emit.constant(kPtr, 0));
  emit.ifThen(!text.isNull, [&] {
    bytes.set(kernel.allocateBytes(text.length));
    copyString(kernel, bytes.get(), text.assumeNotNull());
  });
  SqlValue copy = text;
  copy.bits = bytes.get();
  return copy;
}

/// In a large range of a result, the kernel writes a column that needs no widening where it stays.
void offerAsGift(PipelineBuilder& kernel, ResultColumn& column, size_t rowBytes) {
  const Type& type = column.facts.type;
  if (!(type.isNumeric() || type.isTimestamp()) || arrowWidth(type) != column.width) return;
  column.isGift = kernel.builder().addSlot();
  kernel.pipeline().start.emplace_back([values = column.values, isGift = *column.isGift,
                                        width = column.width, rowBytes](Frame& frame) {
    constexpr size_t kLeastBytes = size_t{256} << 10;
    const uint64_t rows = frame.memory(values).bytes / rowBytes;
    const size_t bytes = rows * width;
    const bool isBounded =
        frame.range && frame.range->mostRows != UINT64_MAX && rows <= frame.range->mostRows;
    frame[isGift] = isBounded && bytes >= kLeastBytes ? 1 : 0;
    if (frame[isGift] != 0) frame.hold(values, allocateHost(bytes));
  });
}

}  // namespace

ResultColumn asResultColumn(const StoredColumn& stored, const Field& field) {
  const auto slotOf = [](const ArrayPtr& array) {
    return array ? std::optional(array->address) : std::nullopt;
  };
  ResultColumn column{.name = field.name,
                      .facts = stored.facts,
                      .values = stored.values->address,
                      .width = stored.values->stride,
                      .base = stored.base,
                      .lengths = slotOf(stored.lengths),
                      .nulls = slotOf(stored.nulls)};
  column.facts.type = field.type;
  return column;
}

HostRows collectForHost(PipelineBuilder& kernel, const Row& input, std::span<const Field> fields,
                        std::span<const Plan::Output> columns, double estimatedRows) {
  const bool readsInPlace = kernel.builder().traits().sharesHostMemory;
  Row row = input;
  KeptColumns kept;
  for (const auto& [name, id] : columns) {
    kept.copied.push_back(id);
    if (!readsInPlace && row[id]->facts().isPlainString() && row[id] == input[id]) {
      row.bind(id, LazyValue::of(copyToHeap(kernel, row[id]->read(kernel))));
    }
  }
  RowBuffer buffer(kernel, row, kept);
  buffer.append(kernel, estimatedRows, [] { return std::vector<Cell>(); });

  HostRows rows{.rows = buffer.rows(), .heap = readsInPlace ? std::nullopt : kernel.heap()};
  for (const auto& [name, id] : columns) {
    rows.columns.push_back(asResultColumn(*buffer.columns().copyOf(id), {name, fields[id].type}));
  }
  for (ResultColumn& column : rows.columns) {
    if (readsInPlace && std::ranges::count(rows.columns, column.values, &ResultColumn::values) == 1)
      offerAsGift(kernel, column, buffer.layout().rowBytes());
  }
  return rows;
}

}  // namespace kiln
