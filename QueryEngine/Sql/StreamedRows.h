#pragma once

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Engine/RunningCalls.h"
#include "QueryEngine/Storage/ColumnSource.h"
#include "kiln/Session.h"

namespace kiln {

struct StreamContext {
  CallPtr call;
  bool endsWithRows;  ///< The call has no other work, and so is stopped when they are dropped.
  /// What the rows and the call need, in the order in which to drop them.
  std::vector<std::shared_ptr<const void>> owners;
};

/// Gives `result`, which has its first batches, the others, unless `more` is empty. They are
/// computed on a side thread.
void streamRest(Result& result, MoreBatches more, std::optional<uint64_t> totalRows,
                StreamContext context);

/// Takes the rows out of a result, to lend them to DuckDB. If it has `more`, they can be read once.
/// @throws InputError  They are on a GPU.
std::shared_ptr<ColumnSource> takeRows(Result& result);

}  // namespace kiln
