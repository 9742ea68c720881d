#include "QueryEngine/Device/Sort.h"

#include <algorithm>

#include "QueryEngine/Codegen/Operators/Operators.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

/// Packs sort keys into as few unsigned words as their ranges allow, so that the words compare as
/// the keys do. Plain strings stay strings.
class SortWords {
 public:
  SortWords(Kernel& kernel, Layout& layout) : kernel_(kernel), layout_(layout) {}

  void add(const SortKey& key) {
    const SqlValue& value = key.value;
    if (value.facts.nullable) addBits(key.nullsFirst ? !value.isNull : value.isNull, 1);
    if (value.facts.isPlainString()) {
      addString(value, key.descending);
      return;
    }
    const SqlValue number = orderedInteger(value);
    const Range& range = number.facts.range;
    const IrType type = number.bits.type();
    const Value rank = key.descending ? kernel_.argument(type, range.max) - number.bits
                                      : offsetFrom(kernel_, number.bits, range.min, type);
    const Value bits = select(!value.isNull, rank, 0);
    const int count = bitWidth(range.span());
    if (count > 64) addBits(shiftRightUnsigned(bits, 64), count - 64);
    addBits(bits, std::min(count, 64));
  }

  const std::vector<Cell>& cells() const { return cells_; }

  struct Column {
    ArrayPtr values;
    int bits = 0;
    ArrayPtr lengths;
    bool descending = false;
  };
  const std::vector<Column>& columns() const { return columns_; }

 private:
  void addBits(const Value& bits, int count) {
    if (count == 0) return;
    const Value word = bits.toUnsigned(kI64);
    if (columns_.empty() || columns_.back().lengths || columns_.back().bits + count > 64) {
      columns_.push_back({.values = layout_.addArray(kI64)});
      cells_.push_back({columns_.back().values, word});
    } else {
      cells_.back().value = (cells_.back().value << kernel_.argument(kI64, count)) | word;
    }
    columns_.back().bits += count;
  }

  void addString(const SqlValue& text, bool descending) {
    columns_.push_back({layout_.addArray(kI64), 64, layout_.addArray(kI32), descending});
    // A NULL sorts as an empty string, after its own bit has set it apart.
    const Value bytes =
        text.facts.nullable ? select(text.isNull, kernel_.constantBytes(""), text.bits) : text.bits;
    cells_.push_back({columns_.back().values, bytes.toUnsigned(kI64)});
    cells_.push_back({columns_.back().lengths, select(!text.isNull, text.length, 0)});
  }

  Kernel& kernel_;
  Layout& layout_;
  std::vector<Column> columns_;
  std::vector<Cell> cells_;
};

/// The step that fills `order` with the numbers of the first `count` rows.
HostWork sortWork(std::vector<SortWords::Column> columns, Slot rows, uint64_t limit, Slot order,
                  Slot count) {
  HostWork work{.readsDevice = true};
  for (const SortWords::Column& column : columns) {
    work.uses.push_back(column.values->address);
    if (column.lengths) work.uses.push_back(column.lengths->address);
  }
  work.run = [columns = std::move(columns), rows, limit, order, count](Frame& frame) {
    std::vector<SortColumn> keys;
    keys.reserve(columns.size());
    for (const SortWords::Column& column : columns) {
      keys.push_back({.values = frame[column.values->address],
                      .bits = column.bits,
                      .lengths = column.lengths ? frame[column.lengths->address] : 0,
                      .descending = column.descending});
    }
    frame[count] = std::min(frame[rows], limit);
    frame.hold(order,
               sortRows(frame.device(), frame.queue(), keys, frame[rows], limit, frame.stop()));
  };
  return work;
}

}  // namespace

RowSet sortRowsOf(Query& query, const Node& node, const KeptColumns& kept,
                  FunctionRef<std::vector<SortKey>(Kernel&, const Row&)> keysOf,
                  std::optional<uint64_t> limit, std::optional<RowBuffer::Quota> quota) {
  RowSet unsorted;
  std::vector<SortWords::Column> columns;
  produce(query, node, RowCost::Heavy, [&](Kernel& kernel, const Row& row) {
    kernel.describe("collect rows to sort");
    RowBuffer buffer(kernel, row, kept);
    SortWords words(kernel, buffer.layout());
    for (const SortKey& key : keysOf(kernel, row)) words.add(key);
    buffer.append(kernel, node.estimatedRows, [&] { return words.cells(); }, quota);
    columns = words.columns();
    unsorted = buffer.rowSet("sorted rows");
  });

  ProgramBuilder& builder = query.builder();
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
  sorted.rowAt = [unsorted, order](Kernel& kernel, const Lazy& position) {
    const Value row = order.load(kernel, position->read(kernel).bits);
    return unsorted.rowAt(kernel, LazyValue::rowNumber(row, unsorted.maxRows));
  };
  return sorted;
}

RowSet translate(Query& query, const Node& node, const Sort& sort) {
  const auto keysOf = [&](Kernel& kernel, const Row& row) {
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
