#pragma once

#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

/// Reads a stream to its end on this thread, and holds few of its batches at a time. Their rows are
/// encoded as they come or, if a column has a type that would not come back exactly, copied. All
/// but the first go to temporary files.
/// @throws InputError, OutOfMemoryError
std::shared_ptr<ColumnSource> spoolStream(Owned<ArrowArrayStream> stream);

}  // namespace kiln
