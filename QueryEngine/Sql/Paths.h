#pragma once

#include <string>

namespace kiln {

bool isParquetFile(const std::string& file);

/// SQL for the path, glob or list of them that a registered file, folder or glob stands for. It is
/// asked again whenever a folder under `path` changes.
std::string patternFor(const std::string& path);

}  // namespace kiln
