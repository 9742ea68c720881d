#pragma once

#include <set>

#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Readers/Parquet/ParquetFiles.h"

namespace kiln {

/// What a plan needs of a Parquet table.
struct ParquetNeeds {
  /// All but those whose statistics prove that no row passes the filters of any of its scans.
  RowGroupChoice groups;
  std::set<size_t> fields;
};

/// @param table  As in `Scan::table`.
ParquetNeeds findNeeds(const Plan& plan, size_t table, const ParquetFiles& files);

}  // namespace kiln
