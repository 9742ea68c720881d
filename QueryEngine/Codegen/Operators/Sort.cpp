#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/Structures/BestRows.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

RowSet addSort(ProgramBuilder& builder, const RowSet& unsorted, SortWords::Columns columns,
               std::optional<uint64_t> limit) {
  const uint64_t wanted = limit.value_or(UINT64_MAX);
  RowSet sorted{.name = unsorted.name,
                .rows = builder.addSlot(),
                .maxRows = std::min(unsorted.maxRows, wanted),
                .rowAt = unsorted.rowAt};
  if (columns.empty()) {  // All keys are known to be equal.
    builder.addArithmetic([from = unsorted.rows, to = sorted.rows, wanted](Frame& frame) {
      frame[to] = std::min(frame[from], wanted);
    });
    return sorted;
  }

  const Array order{builder.addSlot(), kI32, sizeof(uint32_t)};
  builder.program().steps.push_back(
      {{limit ? concat("select the first ", *limit, " rows") : "sort"},
       sortWork(std::move(columns), unsorted.rows, wanted, order.address, sorted.rows)});
  sorted.rowAt = [unsorted, order](PipelineBuilder& kernel, const Lazy& position) {
    const Value row = order.load(kernel, position->read(kernel).bits);
    return unsorted.rowAt(kernel, LazyValue::rowNumber(row, unsorted.maxRows));
  };
  return sorted;
}

}  // namespace

PendingSort collectForSort(PipelineBuilder& kernel, const Row& row, const KeptColumns& kept,
                           const std::vector<SortKey>& keys, double estimatedRows,
                           std::optional<RowBuffer::Quota> quota) {
  kernel.describe("collect rows to sort");
  RowBuffer buffer(kernel, row, kept);
  SortWords words(kernel, buffer.layout());
  words.addAll(keys);
  buffer.append(kernel, estimatedRows, [&] { return words.cells(); }, quota);
  return [&builder = kernel.builder(), unsorted = buffer.rowSet("sorted rows"),
          columns = words.columns()](std::optional<uint64_t> limit) {
    return addSort(builder, unsorted, columns, limit);
  };
}

RowSet sortRowsOf(Query& query, const Node& node, const KeptColumns& kept,
                  FunctionRef<std::vector<SortKey>(PipelineBuilder&, const Row&)> keysOf,
                  std::optional<uint64_t> limit, std::optional<RowBuffer::Quota> quota) {
  PendingSort sort;
  produce(query, node, RowCost::Heavy, [&](PipelineBuilder& kernel, const Row& row) {
    const std::vector<SortKey> keys = keysOf(kernel, row);
    if (!limit || quota || !gainsByCollectingBest(row.flow, *limit)) {
      sort = collectForSort(kernel, row, kept, keys, node.estimatedRows, quota);
      return;
    }
    sort = [&query, best = collectBest(kernel, row, kept, keys, *limit, node.estimatedRows)](
               auto wanted) { return addSort(query.builder(), best.rows, best.keys, wanted); };
  });
  return sort(limit);
}

RowSet translate(Query& query, const Node& node, const Sort& sort) {
  const auto keysOf = [&](PipelineBuilder& kernel, const Row& row) {
    std::vector<SortKey> keys;
    keys.reserve(sort.keys.size());
    for (const Sort::Key& key : sort.keys) {
      keys.push_back({row.evaluate(kernel, *key.value), key.descending, key.nullsFirst});
    }
    return keys;
  };
  return sortRowsOf(query, *node.inputs[0], {.deferred = node.output}, keysOf, sort.limit,
                    std::nullopt);
}

}  // namespace kiln
