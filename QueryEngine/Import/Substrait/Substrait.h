#pragma once

#include "QueryEngine/Plan/PlanDocument.h"

namespace kiln {

struct SubstraitPlan {
  PlanDocument document;  ///< The name of a table is its path, with dots between the parts.
  std::vector<std::vector<std::string>> tablePaths;  ///< By `Scan::table`.
};

/// @param plan  A `substrait.Plan`, as binary or as JSON.
/// @throws InputError  It is malformed or too large.
/// @throws UnsupportedError  The message names what Kiln lacks.
SubstraitPlan importSubstrait(std::string_view plan);

}  // namespace kiln
