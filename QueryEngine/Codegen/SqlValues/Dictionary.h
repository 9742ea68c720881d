#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "QueryEngine/Codegen/SqlValues/Bounded.h"
#include "QueryEngine/Codegen/SqlValues/ValueContext.h"

namespace kiln {

/// The codes from `begin` up to, but without, `end`.
struct CodeRange {
  uint64_t begin = 0;
  uint64_t end = 0;
};

/// If there is no such entry the range is empty, and lies where the entry would.
CodeRange codesEqualTo(const Column& dictionary, std::string_view text);
CodeRange codesStartingWith(const Column& dictionary, std::string_view prefix);

/// The same code for every range.
Bool hasCodeIn(ValueContext& context, const SqlValue& coded, CodeRange codes);

/// A dictionary of `texts`, which are at least one, in any order, and may repeat.
ColumnPtr makeDictionary(std::vector<std::string> texts, const Type& type = TypeId::Varchar);

/// `text`, which is an entry of `dictionary`, as a coded string.
SqlValue codedLiteral(ValueContext& context, const ColumnPtr& dictionary, std::string_view text);

/// `labels[position]` as a coded string. `position` must be in range.
SqlValue labelAt(ValueContext& context, const std::vector<std::string>& labels,
                 const Bounded& position);

/// The address of a read-only copy of `items`.
template <typename Item>
Value constantArray(ValueContext& context, const std::vector<Item>& items) {
  return context.constantBytes(
      {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item)});
}

}  // namespace kiln
