#pragma once

#include "QueryEngine/Device/BitPacking.h"
#include "QueryEngine/Ir/Emitter.h"

namespace kiln {

/// A read-only array with an element for each row.
struct RowArray {
  Value array;
  IrType type;
  int stride;  ///< Bytes from one row to the next, unless it is packed.
  BitPacking packing;
  /// Of a contiguous array: a row gets the element before its own, and row 0 the complement of its
  /// own.
  bool previous = false;

  /// Whether no other data lies between the elements.
  bool isContiguous() const { return stride == type.bytes(); }

  /// `row` is a kI64.
  Value load(const Value& row) const;
  /// The elements of a contiguous array from `row` on, as a vector. Both numbers are multiples of
  /// eight, and `row` is one of `lanes`.
  Value loadVector(const Value& row, int lanes) const;
};

}  // namespace kiln
