#pragma once

#include "QueryEngine/Execution/Prepare.h"

// A Limit or a Filter takes few rows of a table. The columns that choose those rows are loaded
// whole, and the others are read only around them.

namespace kiln {

/// A table under a Limit of which that spares much, if any.
/// @param input  Its plan is pruned.
std::optional<size_t> chooseTableWithLateColumns(const QueryInput& input,
                                                 const ComputeDevice& device);

/// The same query over a few rows of that table. It holds for this run only, as a cached query may
/// keep nothing that it computed from its data. Null if that would spare little.
std::shared_ptr<const PreparedQuery> prepareOverChosenRows(
    const QueryInput& input, size_t table, const std::shared_ptr<Toolchain>& toolchain,
    const StopToken& stop);

}  // namespace kiln
