#pragma once

#include <functional>
#include <string>

#include "QueryEngine/DuckDb/DuckDb.h"

namespace kiln {

/// A stream that calls these two; `next` returns an empty array at the end. What they throw becomes
/// the stream's error.
Owned<ArrowArrayStream> makeStream(std::function<Owned<ArrowSchema>()> schema,
                                   std::function<Owned<ArrowArray>()> next);

/// The rows with their columns named c0, c1, ..., since a result's names may repeat. After a stop
/// the stream ends early.
Owned<ArrowArrayStream> streamWithNumberedColumns(ArrowRows rows, const StopToken& stop);

/// The SQL type of a column as DuckDB exports it. `values` may be null; it has an ENUM's labels.
std::string sqlTypeName(const ArrowSchema& column, const ArrowArray* values);

}  // namespace kiln
