#pragma once

#include "QueryEngine/Plan/Plan.h"

namespace kiln::optimizer {

/// Whether a key filter on `column`, coming from above the node, gets to a scan.
bool reachesScan(const Node& node, ColumnId column);

}  // namespace kiln::optimizer
