#pragma once

#include <optional>
#include <string>

#include "QueryEngine/Sql/Statement.h"
#include "Shared/FunctionRef.h"

namespace kiln {

/// The columns of `PIVOT t ON x` depend on the data, so DuckDB has no one plan for it. This gives
/// the query with `IN (...)` after each such `x`; nothing if it has none, or one that Kiln cannot
/// place.
/// @param valuesOf  Runs a query of one VARCHAR column without NULLs.
std::optional<std::string> spellPivotValues(
    const Statement& query, FunctionRef<std::vector<std::string>(const std::string&)> valuesOf);

}  // namespace kiln
