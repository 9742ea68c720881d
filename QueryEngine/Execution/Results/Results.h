#pragma once

#include "QueryEngine/Codegen/Program.h"
#include "QueryEngine/Execution/PreparedQuery.h"

namespace kiln {

/// Copies the narrow result of a finished run to the host, and widens it to Arrow.
/// @param inFiles  Puts its buffers in temporary files even if the host has room for them.
ResultSet fetchResult(const Program& program, Frame& frame, bool inFiles);

/// About how large that makes it.
uint64_t estimateArrowBytes(const Program& program, Frame& frame);

/// Widens it where it is instead, to exactly one batch.
ResultSet leaveResult(const Program& program, Frame& frame);

/// One column of it, as one array on the host.
Owned<ArrowArray> fetchColumn(const Program& program, const ResultColumn& column, Frame& frame);

}  // namespace kiln
