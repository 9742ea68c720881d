#include "QueryEngine/Codegen/Tuples/StoredColumn.h"

#include <algorithm>
#include <numeric>

namespace kiln {

Value Array::element(PipelineBuilder& kernel, const Value& index) const {
  return kernel.pointer(address) + (index.toUnsigned(kI64) * stride + offset);
}

Value Array::load(PipelineBuilder& kernel, const Value& index, const RowCursor* cursor) const {
  if (kernel.writes(address)) return kernel.emitter().load(type, element(kernel, index));
  if (cursor != nullptr && isContiguous()) {
    kernel.countRead(address, bytesPerRow(), false);
    return cursor->load(at(kernel.scannedPointer(address)));
  }
  return at(kernel.pointer(address)).load(index.toUnsigned(kI64));
}

void Array::store(PipelineBuilder& kernel, const Value& index, const Value& value) const {
  kernel.writablePointer(address);
  kernel.emitter().store(element(kernel, index), value);
}

void Array::prefetchRecord(PipelineBuilder& kernel, const Value& index) const {
  constexpr int kLineBytes = 64;
  if (packing) return;  // Only a column that was built for a GPU is.
  const Value record = element(kernel, index) + -offset;
  const auto line = [&](int byte) { prefetchLine(record + byte, kernel.writes(address)); };
  for (int byte = 0; byte < stride; byte += kLineBytes) line(byte);
  if ((stride & (stride - 1)) != 0) line(stride - 1);
}

RowArray Array::testInput(PipelineBuilder& kernel) const {
  kernel.countRead(address, bytesPerRow(), true);
  return at(kernel.scannedPointer(address));
}

void storeCells(PipelineBuilder& kernel, const std::vector<Cell>& cells, const Value& index) {
  for (const Cell& cell : cells) cell.array->store(kernel, index, cell.value);
}

void storeRecord(PipelineBuilder& kernel, const std::vector<Cell>& cells, const Value& index) {
  Array piece = *cells.at(0).array;
  const int bytes = std::gcd(piece.stride, kWidestAccess);
  piece.type = IrType::integer(8 * bytes);
  for (piece.offset = 0; piece.offset < piece.stride; piece.offset += bytes) {
    Value bits = kernel.emitter().constant(piece.type, 0);
    for (const auto& [array, value] : cells) {
      const int at = array->offset - piece.offset;
      if (at >= bytes || at + array->type.bytes() <= 0) continue;
      const Value own = value.bitcast(IrType::integer(array->type.bits));
      bits = bits | (shiftRightUnsigned(own, 8 * std::max(-at, 0)).toUnsigned(piece.type)
                     << (8 * std::max(at, 0)));
    }
    piece.store(kernel, index, bits);
  }
}

Value offsetFrom(PipelineBuilder& kernel, const Value& value, Int128 min, IrType type) {
  return min == 0 ? value.to(type) : value.to(type) - kernel.argument(type, min);
}

Value StoredColumn::widen(PipelineBuilder& kernel, const Value& stored, IrType type) const {
  Value value = stored.toUnsigned(type);
  if (step != 1) value = value * kernel.argument(stepSlot, type);
  return base == 0 ? value : value + kernel.argument(baseSlot, type);
}

SqlValue StoredColumn::load(PipelineBuilder& kernel, const Value& index,
                            const RowCursor* cursor) const {
  Emitter& emit = kernel.emitter();
  SqlValue result{.facts = facts, .isNull = emit.boolean(false)};
  const Value row = index.toUnsigned(kI64);

  if (origin && facts.type.isIntegral() && origin->statistics().sequential) {
    result.bits = row.to(facts.irType()) + kernel.argument(firstSlot, facts.irType());
    return result;
  }

  const auto pointer = [&](Slot array) {
    return cursor != nullptr ? kernel.scannedPointer(array) : kernel.pointer(array);
  };
  const Value stored = values->load(kernel, row, cursor);
  if (holdsIntegers()) {
    result.bits = widen(kernel, stored, facts.irType());
  } else if (facts.type.isFloating()) {
    result.bits = stored;
  } else if (bytes) {
    result.bits = pointer(*bytes) + stored.toUnsigned(kI64);
    const Value next = values->at(pointer(values->address)).load(row + 1);
    result.length = (next - stored).toUnsigned(kI32);
    if (cursor != nullptr && origin->rows() > 0) {
      kernel.countRead(*bytes,
                       static_cast<double>(origin->statistics().totalBytes) /
                           static_cast<double>(origin->rows()),
                       false);
    }
  } else {
    result.bits = kernel.worker().devicePointer(stored);
    result.length = lengths->load(kernel, row, cursor);
  }

  if (validity) {
    const Value byte = emit.loadInvariant(kI8, pointer(*validity) + shiftRightUnsigned(row, 3));
    result.isNull = (shiftRightUnsigned(byte.toUnsigned(kI32), row.to(kI32) & 7) & 1) == 0;
  } else if (nulls) {
    result.isNull = nulls->load(kernel, row, cursor) != 0;
  }
  return result;
}

std::vector<Cell> StoredColumn::encode(PipelineBuilder& kernel, const SqlValue& value) const {
  std::vector<Cell> cells;
  const auto add = [&](const ArrayPtr& array, const Value& stored) {
    cells.push_back({array, select(!value.isNull, stored, 0)});
  };
  if (holdsIntegers()) {
    const Value narrow = value.bits.to(values->type);
    add(values, base == 0 ? narrow : narrow - kernel.argument(baseSlot, values->type));
  } else {
    add(values, value.bits.to(values->type));
  }
  if (lengths) {
    add(lengths, value.length);
    kernel.keepStrings();
  }
  if (nulls) cells.push_back({nulls, value.isNull.toUnsigned(kI8)});
  return cells;
}

StoredPtr describeColumn(ProgramBuilder& builder, const ColumnUse& use) {
  const Encoding& encoding = use.column->encoding();
  const ColumnStatistics& statistics = use.column->statistics();
  auto stored = std::make_shared<StoredColumn>();
  stored->origin = use.column;
  stored->facts = {.type = use.column->type(),
                   .nullable = statistics.nulls > 0,
                   .range = statistics.range,
                   .ascii = statistics.ascii};
  if (statistics.nulls > 0) stored->validity = use.validity;

  IrType type = IrType::integer(encoding.width * 8);
  switch (encoding.kind) {
    case Encoding::Kind::Integer:
      stored->base = encoding.base;
      stored->step = encoding.step;
      stored->baseSlot = builder.addWideSlot(encoding.base);
      stored->stepSlot = builder.addWideSlot(encoding.step);
      stored->firstSlot = builder.addWideSlot(statistics.range.min);
      break;
    case Encoding::Kind::Floating:
      type.kind = IrType::Kind::Float;
      stored->facts.magnitude = std::max(-statistics.floatMin, statistics.floatMax);
      break;
    case Encoding::Kind::Dictionary:
      stored->facts.dictionary = use.column->dictionary();
      break;
    case Encoding::Kind::Flat:
      stored->facts.range = {0, statistics.maxBytes};
      stored->bytes = use.bytes;
      break;
  }
  stored->values =
      std::make_shared<Array>(Array{use.values, type, encoding.width, 0, encoding.packing});
  return stored;
}

}  // namespace kiln
