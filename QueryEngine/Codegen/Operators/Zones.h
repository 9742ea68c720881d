#pragma once

#include <span>

#include "QueryEngine/Codegen/Structures/KeySet.h"
#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// Narrows a scan's pipeline to the rows from the first zone that may pass `conditions` to the
/// last.
void skipZones(const Table& table, const Scan& scan, std::span<const ExprPtr> conditions,
               Pipeline& pipeline);

/// The same in each run, by the `keys` of a join, if the table is about in the order of `column`.
void skipZones(const Table& table, const Scan& scan, ColumnId column, const KeySet& keys,
               Pipeline& pipeline);

}  // namespace kiln
