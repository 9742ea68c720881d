#pragma once

// What means the same in the host and in Kiln, whose semantics are those of DuckDB 1.5. All else is
// declined. Tests/Extension/test_semantics.py compares the two for each entry.

#include "QueryEngine/Extension/Host.h"

namespace kiln::extension {

/// @throws Declined  A setting changes what expressions mean.
void requireUsualSettings(ClientContext& context);

/// The type or the value in Kiln's SQL.
/// @throws Declined
std::string spellType(const LogicalType& type);
std::string spellValue(const Value& value);

bool isSameCast(const LogicalType& from, const LogicalType& to, bool isTry);
bool isSameScalar(std::string_view name, const vector<LogicalType>& arguments);
bool isSameAggregate(std::string_view name, const vector<LogicalType>& arguments);
bool isSameWindow(std::string_view name);
bool isParquetReader(const Identifier& name);
bool isKnownTableFunction(const Identifier& name);

/// Whether the host fails for a divisor of zero, where Kiln gives NULL.
bool failsOnZero(std::string_view name, const LogicalType& result);

}  // namespace kiln::extension
