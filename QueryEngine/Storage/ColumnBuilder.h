#pragma once

#include <memory>
#include <vector>

#include "QueryEngine/Storage/EncodedColumn.h"
#include "QueryEngine/Storage/LoadContext.h"

namespace kiln {

/// Joins segments into one column. Each is pointed at its place in the column as soon as it has
/// been copied there, so the rows are never held twice.
std::shared_ptr<const EncodedColumn> buildColumn(const Type& type, std::vector<Segment> segments,
                                                 const LoadContext& workers);

}  // namespace kiln
