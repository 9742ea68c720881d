#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Storage/ColumnSource.h"
#include "QueryEngine/Storage/LoadContext.h"
#include "QueryEngine/Storage/Segment.h"
#include "QueryEngine/Storage/SegmentRoom.h"

namespace kiln {

struct ScannedColumns {
  uint64_t rows = 0;
  std::vector<std::vector<Segment>> segments;  ///< For each field that was asked for.
};

/// Encodes `fields` in one pass over a source, on all cores. With no field it only counts rows.
/// @param table  Its name, for errors.
/// @param onRows  Told of each further number of rows that is done, by one thread at a time.
/// @param arena  If given, it holds the segments of all fields.
ScannedColumns scanSource(const std::string& table, ColumnSource& source,
                          std::span<const size_t> fields, const LoadContext& workers,
                          FunctionRef<void(uint64_t)> onRows, SegmentArena* arena = nullptr);

}  // namespace kiln
