#pragma once

#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Readers/Parquet/ParquetFiles.h"

namespace kiln {

/// Has a pruned plan's scans of `table` read no more of nested columns than it uses. A member of a
/// struct becomes a column of its own, and in a list of structs the unused members become NULL.
void chooseLeaves(Plan& plan, size_t table, const ParquetFiles& files);

}  // namespace kiln
