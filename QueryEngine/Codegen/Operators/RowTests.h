#pragma once

#include "QueryEngine/Codegen/Structures/RowSet.h"

namespace kiln {

/// The part of a scan's conditions that can be tested on stored values, many rows at a time.
struct Prefilter {
  std::optional<RowTest> test;     ///< Passes every row that passes all the conditions.
  std::vector<ExprPtr> absorbed;   ///< Conditions that the test decides.
  std::vector<ExprPtr> remaining;  ///< Those still to be evaluated for its survivors.
};

/// Takes comparisons of a column with literals or with another column, and ANDs, ORs, NOTs and INs
/// of them. A literal is turned into the column's stored form, so no value is decoded.
Prefilter makePrefilter(PipelineBuilder& kernel, const RowSet& set,
                        std::span<const ExprPtr> conditions);

}  // namespace kiln
