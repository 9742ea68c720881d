#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "QueryEngine/Codegen/SqlValues/ScalarFunction.h"

namespace kiln {

/// A string of up to 7 bytes with its length, as one positive number; nothing for a longer one.
std::optional<int64_t> packShortString(std::string_view text);
/// The same for a plain string that is not NULL; -1 for a longer one.
Bounded packShortString(const SqlValue& value);

struct Lookup {
  Value code;  ///< One of the dictionary's, even if the string is not found.
  Bool found;
};

/// Searches a dictionary for a plain string that is not NULL.
Lookup lookUp(ValueContext& context, const ColumnPtr& dictionary, const SqlValue& value);

/// Whether the first argument of `call` is not NULL and equals one of `literals`, which have its
/// type and are not NULL. The size of the code does not grow with their number.
Bool isAmong(const FunctionCall& call, std::vector<Scalar> literals);

/// Null unless the value is a constant string.
inline const std::string* literalText(const SqlValue& value) {
  return value.constant ? std::get_if<std::string>(&*value.constant) : nullptr;
}

}  // namespace kiln
