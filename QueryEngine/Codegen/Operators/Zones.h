#pragma once

#include <span>

#include "QueryEngine/Codegen/Program.h"
#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// Narrows a scan's pipeline to the rows from the first zone that may pass `conditions` to the
/// last.
void skipZones(const Table& table, const Scan& scan, std::span<const ExprPtr> conditions,
               Pipeline& pipeline);

}  // namespace kiln
