#pragma once

#include "QueryEngine/Sql/Statement.h"

namespace kiln {

/// A query that names the columns which a Substrait plan reads, so that DuckDB finds them as it
/// would for SQL, be they of files, views or its own tables. It has that plan as its `replacePlan`.
/// @throws InputError, UnsupportedError  As `importSubstrait`; or a parameter is missing or left
/// over.
Statement substraitQuery(std::string_view plan, std::span<const SqlParameter> parameters);

}  // namespace kiln
