#pragma once

#include "QueryEngine/DuckDb/Scratch.h"
#include "QueryEngine/Readers/Parquet/ParquetFiles.h"

namespace kiln {

/// Has DuckDB read what Kiln cannot decode. `scratch` must outlive it.
ForeignParquetReader duckDbParquetReader(Scratch& scratch);

}  // namespace kiln
