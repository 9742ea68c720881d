#pragma once

#include <string>

#include "QueryEngine/Sql/DuckDb.h"

namespace kiln {

/// A call of `read_parquet` or `read_csv` for a file, or a folder or glob of files.
/// @throws InputError  There is no such file, or a folder holds both kinds or neither.
std::string relationForPath(const std::string& path, Connection& connection, const StopToken& stop);

}  // namespace kiln
