#pragma once

#include "QueryEngine/Storage/ColumnSource.h"
#include "QueryEngine/Storage/OnDevice/DeviceColumn.h"

namespace kiln {

/// Builds columns of a source's `batches` on `workers.device`. Null for each that the host
/// must load, which also finds what is wrong with it; none if it must load all.
std::vector<ColumnPtr> loadArrowOnDevice(ColumnSource& source, std::span<const size_t> fields,
                                         const LoadContext& workers);

}  // namespace kiln
