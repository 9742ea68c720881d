#pragma once

// Reads and writes the items of nested values, which are laid out as Shared/Packed.h says. Unless a
// comment says otherwise, a nested value here is plain and not NULL.

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

namespace kiln {

struct Item {
  SqlValue value;
  SqlValue bytes;  ///< With its header, as a string.
};

/// The item that starts `offset` (kI32) bytes into `nested`.
Item itemAt(const SqlValue& nested, const Value& offset, const Type& type);

/// The members of a STRUCT, up to the one at `last`.
std::vector<SqlValue> membersOf(const SqlValue& structure, size_t last = SIZE_MAX);

/// Calls `visit` for each element of a list, an array or a map, until it jumps to `done`.
void forEachItem(ValueContext& context, const SqlValue& list,
                 FunctionRef<void(const Item&, Label done)> visit);

Bounded countItems(ValueContext& context, const SqlValue& list);

/// The offset of the element `count` places after the one at `from`, or the end of the list.
Bounded skipItems(ValueContext& context, const SqlValue& list, const Bounded& from,
                  const Bounded& count);

/// The size of a plain value, which may be NULL, as an item.
Bounded itemSize(const SqlValue& value);
void writeItem(ValueContext& context, const Value& address, const SqlValue& value);

/// A value of `type` that has these items, which may be coded or NULL.
SqlValue packItems(const FunctionCall& call, std::vector<SqlValue> items, const Type& type);

/// Builds a string or a nested value whose size is not known beforehand.
class GrowingString {
 public:
  /// @param expected  The bytes for which there is room at first.
  GrowingString(const FunctionCall& call, const Bounded& expected);

  /// Makes it longer, and returns the address of the new bytes.
  Value extend(const Bounded& bytes);
  /// Gives back the bytes from `end` on.
  void cutAt(const Value& end) const;
  void append(const SqlValue& text);
  /// `value` may be coded or NULL.
  void appendItem(const SqlValue& value);

  /// What it holds so far.
  SqlValue value(const Type& type, Int128 mostBytes = INT32_MAX) const;

 private:
  const FunctionCall& call_;
  Variable start_;
  Variable size_;
  Variable capacity_;
  bool ascii_ = true;
};

/// For a value that is not NULL: a string whose bytes order and equal as it does.
SqlValue orderKey(const FunctionCall& call, const SqlValue& value);

/// What `equalValues`, or `lessValues` too, can compare in place of a value that is not NULL.
inline SqlValue equalityKey(const FunctionCall& call, const SqlValue& value) {
  return value.type().isString() && !value.type().equalMeansSame() ? orderKey(call, value) : value;
}

inline SqlValue comparisonKey(const FunctionCall& call, const SqlValue& value) {
  return value.type().isNested() ? orderKey(call, value) : equalityKey(call, value);
}

}  // namespace kiln
