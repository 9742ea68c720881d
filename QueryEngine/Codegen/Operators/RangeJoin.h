#pragma once

#include "QueryEngine/Codegen/Structures/JoinTable.h"
#include "QueryEngine/Plan/Plan.h"

namespace kiln {

/// A join's condition that the build row's `value` lies on one side of the probe row's `limit`.
struct RangeBound {
  ExprPtr value;
  ExprPtr limit;
  bool isLower;  ///< The limit is.
  bool isStrict;
};

/// Those of the conditions that a range table answers: a lower and an upper bound on one value, and
/// one on another, or fewer. The first is on the value that it sorts by.
std::vector<RangeBound> findRangeBounds(std::span<const ExprPtr> conditions,
                                        std::span<const ColumnId> buildColumns);

/// Emits the insertion of `build` into a table whose "key" is the limit of each bound, and whose
/// entries for it are those within all bounds. A probe takes about log(n) steps for each.
std::unique_ptr<MarkableJoinTable> buildRangeTable(PipelineBuilder& kernel, const BuildRow& build,
                                                   std::vector<RangeBound> bounds);

}  // namespace kiln
