#pragma once

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Engine/RunningCalls.h"
#include "QueryEngine/Storage/ColumnSource.h"
#include "kiln/Session.h"

namespace kiln {

/// Gives `result`, which has its first batches, the others, unless `more` is empty. They are
/// computed on a side thread, as part of `call`.
/// @param owners  What `more` and the call need, in the order in which to drop them.
void streamRest(Result& result, MoreBatches more, std::optional<uint64_t> totalRows, CallPtr call,
                std::vector<std::shared_ptr<const void>> owners);

/// Takes the rows out of a result, to lend them to DuckDB. If it has `more`, they can be read once.
/// @throws InputError  They are on a GPU.
std::shared_ptr<ColumnSource> takeRows(Result& result);

}  // namespace kiln
