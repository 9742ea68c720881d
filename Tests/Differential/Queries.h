#pragma once

#include "Tests/Differential/Case.h"

namespace kiln::differential {

struct CaseNumber {
  uint64_t seed = 0;  ///< Decides the tables and what is forced.
  unsigned query = 0;
  unsigned variant = 0;  ///< Variants of a query differ in their constants only.
};

/// @param analyticPercent  The share of queries that may use windows, grouping sets and the like.
Case generateCase(const CaseNumber& number, int analyticPercent);

}  // namespace kiln::differential
