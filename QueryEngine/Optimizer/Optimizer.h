#pragma once

#include <span>

#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// Removes every column, definition and aggregate that no output depends on, and sets each
/// `Node::output`. Needs no statistics, so it runs before loading and decides what is loaded.
void pruneColumns(Plan& plan);

/// Rewrites a pruned plan into a faster one with the same result, and fills in every member that
/// Plan.h marks "Optimizer". Each column that the plan scans must be loaded.
void optimize(Plan& plan, std::span<const TablePtr> tables);

}  // namespace kiln
