#pragma once

#include <span>
#include <string>

#include "QueryEngine/Storage/Column.h"

// How a planner that holds no rows comes to know a column whose shares are on other machines.

namespace kiln {

/// One share's statistics and a sample of its values, as text.
/// @param shares  How many there are, which decides the size of the sample.
std::string summarize(const Column& share, size_t shares);

/// A column that serves the optimizer, and has no rows to run a query on. Its statistics and proofs
/// hold for all shares together, but `at` answers from the samples.
/// @param summaries  Of each share, in order.
ColumnPtr summarizedColumn(const Type& type, std::span<const std::string> summaries);

/// Whether each share of a summarized column lies between its bounds, as a `KeyCut` claims.
bool isCutAt(const Column& summarized, std::span<const Int128> bounds);

}  // namespace kiln
