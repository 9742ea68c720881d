#pragma once

#include <set>

#include "QueryEngine/Extension/Host.h"
#include "duckdb/catalog/catalog_entry/duck_table_entry.hpp"
#include "kiln/ArrowAbi.h"

namespace kiln::extension {

/// Some columns of a table, as the transaction of `context` sees it, in its order. Column `i` is
/// called `c<i>`; with none, there are the row ids.
/// @throws Declined  They take more than half of the host's memory limit.
Owned<ArrowArrayStream> readTable(ClientContext& context, DuckTableEntry& table,
                                  const std::set<idx_t>& columns);

}  // namespace kiln::extension
