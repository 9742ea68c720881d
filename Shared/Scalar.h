#pragma once

#include <string>
#include <variant>

#include "Shared/Type.h"

namespace kiln {

/// One value on the host: NULL, the integer beneath an integral type, a FLOAT or DOUBLE, or a
/// string of bytes. Its `Type` travels beside it.
using Scalar = std::variant<std::monostate, Int128, double, std::string>;

inline bool isNull(const Scalar& value) { return value.index() == 0; }

/// What `CAST(value AS VARCHAR)` gives (a TIMESTAMPTZ in UTC), or "NULL". Nested values are only
/// for people to read, as their strings are not quoted.
std::string toString(const Scalar& value, const Type& type);

}  // namespace kiln
