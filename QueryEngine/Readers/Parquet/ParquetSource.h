#pragma once

#include "QueryEngine/Readers/Parquet/ParquetFiles.h"
#include "QueryEngine/Storage/ColumnSource.h"

// Kiln decodes the common encodings itself, and leaves all else to `foreign`.

namespace kiln {

/// The rows of the chosen groups.
std::shared_ptr<ColumnSource> openParquet(std::shared_ptr<const ParquetFiles> files,
                                          const RowGroupChoice& choice, unsigned threads,
                                          ForeignParquetReader foreign);

/// The rows [begin, end) of the table, which may begin and end within a row group.
std::shared_ptr<ColumnSource> openParquet(std::shared_ptr<const ParquetFiles> files, uint64_t begin,
                                          uint64_t end, unsigned threads,
                                          ForeignParquetReader foreign);

}  // namespace kiln
