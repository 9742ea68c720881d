#pragma once

#include <optional>
#include <string_view>

#include "Shared/Type.h"

namespace kiln {

/// The inverse of `Type::name`, in any case and with DuckDB's common aliases.
std::optional<Type> findType(std::string_view name);

/// @throws InputError  Kiln has no such type.
Type parseType(std::string_view name);

}  // namespace kiln
