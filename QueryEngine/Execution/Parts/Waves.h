#pragma once

#include "QueryEngine/Execution/Prepare.h"

// A large table whose rows only pass through a query need not be resident. It is read in waves:
// each is loaded as a small table with facts of its own, queried and dropped.

namespace kiln {

/// Who takes a query's rows.
enum class Taker : uint8_t {
  Device,  ///< Nobody: they stay where they are.
  Whole,   ///< A caller, all at once.
  Reader,  ///< A caller, as they come, and perhaps after other statements.
  Writer,  ///< The statement that holds the query, as they come.
};

/// Which table to read in waves, if any: one whose rows stream to the taker, or one that has
/// spilled and whose rows stream to an aggregate. Failing that, one with late columns
/// (LateColumns.h), whose only wave is the rows around those that a Limit takes.
/// @param input  Its plan is pruned, and reads `used`.
std::optional<size_t> chooseWavedTable(const QueryInput& input, const UsedFields& used, Taker taker,
                                       const ComputeDevice& device);

/// Runs the first wave, or all if a later one might make the query start again.
/// @param input  All its tables but `wavedTable` are loaded.
/// @return  Nothing if the query needs the whole table after all, as for its dictionaries.
std::optional<ResultSet> runInWaves(const QueryInput& input, Taker taker,
                                    std::shared_ptr<Toolchain> toolchain, const StopToken& stop,
                                    RunProgress& progress);

}  // namespace kiln
