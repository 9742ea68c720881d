#pragma once

#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Storage/ColumnSource.h"

namespace kiln {

/// The rows of Arrow IPC files or streams that have the same columns. This call reads only the
/// headers of their messages.
/// @param watch  Of those files. A read fails once they have changed.
/// @throws InputError  One is damaged, or has other columns than the first.
std::shared_ptr<ColumnSource> openArrowFiles(const std::vector<std::string>& paths,
                                             const FileWatch& watch, const StopToken& stop);

}  // namespace kiln
