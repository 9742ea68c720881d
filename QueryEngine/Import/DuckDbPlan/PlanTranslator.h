#pragma once

#include <string_view>
#include <vector>

#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Readers/TableReference.h"
#include "Shared/Causes.h"

namespace kiln {

struct TranslatedPlan {
  Plan plan;                           ///< Its outputs have no names yet.
  std::vector<TableReference> tables;  ///< By `Scan::table`.
  /// What DuckDB's plan calls each output, which need not be its name. Empty unless it says, and
  /// gives each the type that `plan` does.
  std::vector<std::string> aliases;
};

/// Turns the output of DuckDB's `json_serialize_plan` into a plan with the same result.
/// @throws UnsupportedError  It is an error, or has something that a `Plan` cannot say.
TranslatedPlan translatePlan(std::string_view json);

/// Notes each column that the plan scans, and whose type Kiln lacks.
void addLackingColumns(const Plan& plan, Causes& causes);

}  // namespace kiln
