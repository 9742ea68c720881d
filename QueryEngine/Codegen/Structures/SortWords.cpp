#include "QueryEngine/Codegen/Structures/SortWords.h"

#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"

namespace kiln {

Bool sortsBefore(PipelineBuilder& kernel, const SortKey& key, const SqlValue& other) {
  Emitter& emit = kernel.emitter();
  const SqlValue& own = key.value;
  const Variable before =
      emit.variable(key.nullsFirst ? own.isNull & !other.isNull : other.isNull & !own.isNull);
  emit.ifThen(!(own.isNull | other.isNull), [&] {
    before.set(lessValues(kernel, (key.descending ? other : own).assumeNotNull(),
                          (key.descending ? own : other).assumeNotNull()));
  });
  return before.test();
}

void SortWords::add(const SortKey& key) {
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

void SortWords::addBits(const Value& bits, int count) {
  if (count == 0) return;
  if (columns_.empty() || columns_.back().lengths ||
      columns_.back().bits + count > columns_.back().values->type.bits) {
    const IrType type = use_ == Use::Equality && count <= 32 ? kI32 : kI64;
    columns_.push_back({.values = layout_.addArray(type)});
    cells_.push_back({columns_.back().values, bits.toUnsigned(type)});
  } else {
    Value& word = cells_.back().value;
    word = (word << kernel_.argument(word.type(), count)) | bits.toUnsigned(word.type());
  }
  columns_.back().bits += count;
}

void SortWords::addString(const SqlValue& text, bool descending) {
  columns_.push_back({layout_.addArray(kI64), 64, layout_.addArray(kI32), descending});
  kernel_.keepStrings();
  // A NULL sorts as an empty string, after its own bit has set it apart.
  const Value bytes =
      text.facts.nullable ? select(text.isNull, kernel_.constantBytes(""), text.bits) : text.bits;
  cells_.push_back({columns_.back().values, bytes.toUnsigned(kI64)});
  cells_.push_back({columns_.back().lengths, select(!text.isNull, text.length, 0)});
}

Bool sameSortKeys(PipelineBuilder& kernel, const SortWords::Columns& keys, const Value& a,
                  const Value& b) {
  Bool same = kernel.emitter().boolean(true);
  for (const SortWords::Column& column : keys) {
    if (column.lengths) {
      const auto textAt = [&](const Value& row) {
        return SqlValue::string(kernel.worker().devicePointer(column.values->load(kernel, row)),
                                column.lengths->load(kernel, row), INT32_MAX, false);
      };
      same = same & equalValues(kernel, textAt(a), textAt(b));
    } else {
      same = same & (column.values->load(kernel, a) == column.values->load(kernel, b));
    }
  }
  return same;
}

std::vector<SortColumn> sortColumnsIn(Frame& frame, const SortWords::Columns& columns) {
  std::vector<SortColumn> keys;
  keys.reserve(columns.size());
  for (const SortWords::Column& column : columns) {
    keys.push_back({.values = frame[column.values->address],
                    .bits = column.bits,
                    .lengths = column.lengths ? frame[column.lengths->address] : 0,
                    .descending = column.descending});
  }
  return keys;
}

HostWork sortWork(SortWords::Columns columns, Slot rows, uint64_t limit, Slot order, Slot count) {
  HostWork work{.readsDevice = true};
  for (const SortWords::Column& column : columns) {
    work.uses.push_back(column.values->address);
    if (column.lengths) work.uses.push_back(column.lengths->address);
  }
  work.run = [columns = std::move(columns), rows, limit, order, count](Frame& frame) {
    frame[count] = std::min(frame[rows], limit);
    frame.hold(order, sortRows(frame.device(), frame.queue(), sortColumnsIn(frame, columns),
                               frame[rows], limit, frame.stop()));
  };
  return work;
}

}  // namespace kiln
