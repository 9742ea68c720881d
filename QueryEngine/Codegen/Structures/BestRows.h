#pragma once

#include "QueryEngine/Codegen/Structures/RowSet.h"
#include "QueryEngine/Codegen/Structures/SortWords.h"
#include "QueryEngine/Codegen/Tuples/RowLayout.h"

namespace kiln {

struct RowsToSort {
  RowSet rows;
  SortWords::Columns keys;
};

/// Whether `collectBest` would hold fewer rows than a plain buffer.
bool gainsByCollectingBest(const Flow& flow, uint64_t limit);

/// Emits the collection of some rows that include the first `limit` by `keys`, in a buffer of a
/// fixed size. Of rows that tie, those of the lower source positions come first.
///
/// When the buffer fills, the last of its first `limit` rows becomes a bound, and the pipeline runs
/// again for the rows within that. Before then it tries a sample from all over its source, so that
/// rows in the worst order give a good bound too. If millions of rows are expected, it begins so.
RowsToSort collectBest(PipelineBuilder& kernel, const Row& row, const KeptColumns& kept,
                       const std::vector<SortKey>& keys, uint64_t limit, double estimatedRows);

}  // namespace kiln
