#pragma once

#include <string>
#include <vector>

#include "QueryEngine/Sql/Output/FileWrite.h"
#include "QueryEngine/Sql/Output/WriteFiles.h"

namespace kiln {

/// Changes a COPY so that each value reads back as it is, or fails it by the column's name, and so
/// that a CSV is safe for spreadsheets if the context asks for that. Binds the query once.
/// @param format  "parquet", "csv", "json" or another that DuckDB knows.
/// @return        The names of the columns, as they will be written.
std::vector<std::string> guardCopiedValues(FileWrite& copy, const std::string& format,
                                           const WriteContext& context);

/// @throws Error  The export would alter a value, or write a CSV that has to be safe.
void checkExportedValues(const FileWrite& write, const std::string& format,
                         const WriteContext& context);

}  // namespace kiln
