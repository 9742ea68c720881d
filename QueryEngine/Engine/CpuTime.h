#pragma once

#include "QueryEngine/Execution/Prepare.h"

namespace kiln {

/// About how long one core would run a plan that is not yet optimised, once its tables are loaded.
/// It knows no filter's share, and so tells only a long query from a short one.
double expectedCpuMs(const QueryInput& query);

/// The same for the loading that is still to do, as far as a GPU could take it over.
double expectedLoadMs(const UsedFields& used);

}  // namespace kiln
