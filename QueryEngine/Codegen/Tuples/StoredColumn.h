#pragma once

#include "QueryEngine/Codegen/PipelineBuilder.h"

namespace kiln {

/// Element i lies `offset + i * stride` bytes past the address in a slot.
struct Array {
  Slot address;
  IrType type;
  int stride = 0;
  int offset = 0;
  BitPacking packing;  ///< Of a table's column.

  bool isContiguous() const { return stride == type.bytes(); }
  double bytesPerRow() const {
    return packing ? packing.blockBytes() / double{BitPacking::kBlockRows} : stride;
  }

  /// The address, unless it is packed. `index` is unsigned, of any width.
  Value element(PipelineBuilder& kernel, const Value& index) const;
  /// `cursor`, if given, is at `index`.
  Value load(PipelineBuilder& kernel, const Value& index, const RowCursor* cursor = nullptr) const;
  void store(PipelineBuilder& kernel, const Value& index, const Value& value) const;
  /// Asks for all `stride` bytes of a row, which need not exist.
  void prefetchRecord(PipelineBuilder& kernel, const Value& index) const;
  RowArray testInput(PipelineBuilder& kernel) const;
  /// @param array  The pointer in its slot.
  RowArray at(const Value& array) const {
    return {offset == 0 ? array : array + offset, type, stride, packing};
  }
};

using ArrayPtr = std::shared_ptr<const Array>;

/// A value and the array that it goes to.
struct Cell {
  ArrayPtr array;
  Value value;
};

void storeCells(PipelineBuilder& kernel, const std::vector<Cell>& cells, const Value& index);

inline constexpr int kWidestAccess = 16;  ///< In bytes.
/// Stores cells of one record, and zeros in the rest of it, in few accesses.
void storeRecord(PipelineBuilder& kernel, const std::vector<Cell>& cells, const Value& index);

/// Where the SQL values of a table's column, or of an intermediate one, lie in device memory.
/// Integers and codes are stored as unsigned numbers with `value = base + step * stored`; a NULL
/// as 0.
struct StoredColumn {
  Facts facts;
  ArrayPtr values;  ///< Of plain strings: offsets into `bytes` if there is one, or else addresses.
  Int128 base = 0;
  Int128 step = 1;
  Slot baseSlot;
  Slot stepSlot;

  /// Of a table's column.
  ColumnPtr origin;
  Slot firstSlot;  ///< The least value, from which a sequential column is computed, not read.
  std::optional<Slot> validity;
  std::optional<Slot> bytes;

  /// Of an intermediate column.
  ArrayPtr lengths;
  ArrayPtr nulls;

  bool holdsIntegers() const { return !facts.type.isFloating() && !facts.isPlainString(); }

  SqlValue load(PipelineBuilder& kernel, const Value& index,
                const RowCursor* cursor = nullptr) const;
  /// `base + step * stored`, modulo the size of `type`.
  Value widen(PipelineBuilder& kernel, const Value& stored, IrType type) const;
  /// What to store for `value`, which `facts` must cover. For intermediate columns only.
  std::vector<Cell> encode(PipelineBuilder& kernel, const SqlValue& value) const;
};

StoredPtr describeColumn(ProgramBuilder& builder, const ColumnUse& use);

/// `value - min` in `type`, where it is known to fit as an unsigned number.
Value offsetFrom(PipelineBuilder& kernel, const Value& value, Int128 min, IrType type);

}  // namespace kiln
