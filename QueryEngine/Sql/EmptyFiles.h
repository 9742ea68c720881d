#pragma once

#include <string>
#include <vector>

#include "QueryEngine/Readers/FileWatch.h"
#include "Shared/StopToken.h"

namespace kiln {

/// Takes out of `files` the CSV or JSON files that hold nothing, from which DuckDB would guess the
/// layout of all. It leaves them if there are no others.
/// @param remote  Of the URLs among them.
/// @return  Those that it took.
std::vector<std::string> takeEmptyFiles(std::vector<std::string>& files, const FileWatch& remote,
                                        const StopToken& stop);

}  // namespace kiln
