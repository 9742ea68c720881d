#pragma once

#include <string>
#include <vector>

#include "QueryEngine/Readers/RemoteFile.h"
#include "Shared/FunctionRef.h"

namespace kiln {

enum class FileFormat : uint8_t { Parquet, Csv, Arrow, Json };

/// By its first bytes, or else its name.
FileFormat formatOf(const Location& file);

/// SQL for the path, glob or list of them that a registered file, folder or glob stands for. It is
/// asked again whenever a folder under `path` may have changed.
/// @param expand  Gives the files for such SQL.
std::string patternFor(const std::string& path,
                       FunctionRef<std::vector<std::string>(const std::string&)> expand);

}  // namespace kiln
