#pragma once

#include "QueryEngine/Storage/OnDevice/ColumnWork.h"
#include "QueryEngine/Storage/OnDevice/DeviceColumn.h"

// Each of these measures staged rows, and replaces `arrays` by the column's. It gives nothing if a
// value is not one of the type's, or is too long.

namespace kiln {

std::optional<DeviceColumn::Facts> encodeStagedNumbers(const Type& type, const Encoding& staged,
                                                       ColumnArrays& arrays,
                                                       const ColumnWork& work);

std::optional<DeviceColumn::Facts> encodeStagedUuids(const staging::Rows& staged,
                                                     ColumnArrays& arrays, const ColumnWork& work);

std::optional<DeviceColumn::Facts> encodeStagedStrings(const Type& type,
                                                       const staging::Staging& staged,
                                                       uint64_t entries, ColumnArrays& arrays,
                                                       const ColumnWork& work,
                                                       const LoadContext& workers);

}  // namespace kiln
