#pragma once

#include "QueryEngine/DuckDb/DuckDb.h"

namespace kiln {

/// The same rows, with each dictionary array inside a list, struct, map or union as plain strings.
/// DuckDB 1.5.1 overruns a buffer or misplaces NULLs when it reads such an array.
/// @throws UnsupportedError  One of them does not hold strings.
ArrowRows withoutNestedDictionaries(ArrowRows rows);

}  // namespace kiln
