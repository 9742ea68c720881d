#pragma once

#include "QueryEngine/Engine/Registry.h"
#include "QueryEngine/Plan/PlanDocument.h"

namespace kiln {

/// The plan without the columns that it does not use, which its tables then need not have.
PlanDocument withoutUnusedColumns(const PlanDocument& document);

/// The names of the tables that it reads.
std::set<std::string> tablesOf(const PlanDocument& document);

/// Points the plan's scans at the columns of those names.
/// @throws InputError  A table or a column is missing, or has another type.
/// @throws UnsupportedError  A column has a type that Kiln lacks.
QueryInput bindTables(const PlanDocument& document, const Definitions& definitions);

/// The same with empty tables, of the columns that the plan says, for those that are missing.
QueryInput bindOrStandIn(const PlanDocument& document, const Definitions& definitions);

}  // namespace kiln
