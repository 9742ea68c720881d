#pragma once

#include <limits>
#include <optional>

#include "QueryEngine/Ir/Emitter.h"
#include "QueryEngine/Storage/Column.h"

namespace kiln {

/// What is known about a value while generating. Each fact is a proof that later code relies on,
/// even for memory safety, and holds for every row in which the value is not NULL.
struct Facts {
  Type type;
  bool nullable = false;
  /// Of an integral value; of the code of a coded string; of the length in bytes of a plain one.
  Range range;
  /// Of a coded string: the sorted entries that its code counts into.
  ColumnPtr dictionary;
  /// Of a string: no byte is above 127. Of a nested value, none of the strings inside it.
  bool ascii = false;
  /// Of a float: how far from 0 its values are expected to lie, or NaN. It proves nothing.
  double magnitude = std::numeric_limits<double>::quiet_NaN();

  /// What holds for every value of a type.
  static Facts ofAny(const Type& type);

  bool isCoded() const { return dictionary != nullptr; }
  bool isPlainString() const { return type.isString() && !isCoded(); }

  /// What holds `SqlValue::bits`: for an integer or a code, the narrowest of 32, 64 and 128 bits
  /// that holds `range` as signed numbers (a BOOLEAN too); a float; a plain string's pointer.
  IrType irType() const;
};

/// The narrowest of kI32, kI64 and kI128 that holds `range` as signed numbers.
IrType narrowestInteger(const Range& range);

/// A SQL value in generated code. Beneath a NULL, `bits` and `length` are arbitrary.
///
/// A string's bytes are in `DeviceMemory`, so reading a little past its end is safe; so is reading
/// the aligned 16 bytes in which it starts.
struct SqlValue {
  Facts facts;
  Value bits;    ///< Of type `facts.irType()`.
  Value length;  ///< Of a plain string: its bytes, as kI32.
  Bool isNull;   ///< The constant false unless `facts.nullable`.
  /// The value itself, if it is a literal. Kernels are shared between queries that differ only in
  /// literals, so `bits` is still an argument: build this into the code only where that pays.
  std::optional<Scalar> constant;

  /// An integral value that is not NULL. `bits`, signed and of any width, lies in `range`.
  static SqlValue integer(const Type& type, const Value& bits, const Range& range);
  static SqlValue boolean(const Bool& value);
  static SqlValue floating(const Type& type, const Value& bits);
  static SqlValue string(const Value& bytes, const Value& length, Int128 maxBytes, bool ascii);
  static SqlValue null(Emitter& emit, const Type& type);

  const Type& type() const { return facts.type; }
  Emitter& emitter() const { return bits.emitter(); }

  /// The same bytes as another type of string. Any other value as it is.
  SqlValue as(const Type& string) const;
  /// The same value, but NULL also where `condition` holds.
  SqlValue nullIf(const Bool& condition) const;
  /// The same value, for code that only runs when it is not NULL.
  SqlValue assumeNotNull() const;

  /// Of a BOOLEAN. NULL is neither.
  Bool isTrue() const;
  Bool isFalse() const;
};

}  // namespace kiln
