#pragma once

#include <functional>

namespace kiln {

/// Runs `work` at once, on a thread whose stack suits any query within Kiln's limits. Once it
/// is destroyed and the thread is free again, `announce` runs there. Neither may throw.
///
/// Threads are used again, since DuckDB keeps some memory for each that has ever called it.
/// @throws OutOfMemoryError  No thread is free, and none can be started.
void runOnSideThread(std::function<void()> work, std::function<void()> announce);

}  // namespace kiln
