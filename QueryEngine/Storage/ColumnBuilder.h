#pragma once

#include <memory>
#include <vector>

#include "QueryEngine/Storage/EncodedColumn.h"
#include "QueryEngine/Storage/SegmentRoom.h"

namespace kiln {

/// Joins segments into one column. Each is pointed at its place in the column as soon as it has
/// been copied there, so the rows are never held twice.
/// @param draft  Of just these rows, if any.
std::shared_ptr<const EncodedColumn> buildColumn(const Type& type, std::vector<Segment> segments,
                                                 const LoadContext& workers,
                                                 ColumnDraft* draft = nullptr);

}  // namespace kiln
