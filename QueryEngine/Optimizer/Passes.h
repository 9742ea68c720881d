#pragma once

#include "QueryEngine/Optimizer/Nodes.h"

// The steps of `optimize`. Each keeps the plan's result, and
// none lets an expression that can fail see a row that it would not have seen. Until `orderJoins`,
// no join is Right, RightSemi or RightAnti.

namespace kiln::optimizer {

/// Replaces each aggregate that is a formula over others by those.
void expandAggregates(Plan& plan);

/// Has nested values compared, sorted and grouped by strings that stand for them.
void useKeysOfNestedValues(Plan& plan);

/// Puts each shared node that is read once where it is read. Needs a pruned plan.
void inlineSharedNodes(Plan& plan);

/// Gives each reader of a shared node that merely filters a table, or joins it with a small
/// one, its own copy.
void duplicateCheapSharedNodes(Plan& plan, Tables tables);

/// Replaces every column that is defined as another by that other.
void removeRenames(Plan& plan);

/// Moves each Compute above the filters and joins over it.
void liftComputes(Plan& plan);

/// Turns joins into simpler kinds where NULLs or duplicates are ruled out. Needs a pruned plan.
void simplifyJoins(Plan& plan, Tables tables);

/// Where a join only asks whether some row is above or below a value, as `> ANY` does, keeps only
/// the least or the greatest row, and a NULL if there is one.
void keepOnlyExtremes(Plan& plan, Tables tables);

/// Moves conditions toward the scans or into join keys, and narrows the outer and mark joins whose
/// extra rows they reject.
void pushDownFilters(Plan& plan, Tables tables);

/// Adds, below a join, what an OR over both its sides implies for each.
void addImpliedFilters(Plan& plan, Tables tables);

/// Frees one correlated subquery from the distinct values of its outer query, and says whether it
/// found one. Needs a pruned plan.
bool removeDelimiter(Plan& plan, Tables tables);

/// Groups before joining, where that makes grouping after it needless.
void pushDownAggregates(Plan& plan, Tables tables);

/// Groups each input of a large union on its own, so that few rows are collected and text keeps its
/// codes.
void groupBelowUnions(Plan& plan, Tables tables);

/// Merges repeated functions, removes grouping by unique keys, and marks dependent keys.
void simplifyAggregates(Plan& plan, Tables tables);

/// Works out a window's aggregates of whole partitions by grouping. Needs a pruned plan.
void groupWholePartitions(Plan& plan);

/// Below a window whose ranks are limited by a filter, drops most of the rows that rank too low.
/// Needs a pruned plan.
void dropLowRanks(Plan& plan, Tables tables);

class Estimator;

/// Chooses the order and the sides of joins.
void orderJoins(Plan& plan, Tables tables, Estimator& estimator);

/// Cuts an Aggregate of very many functions over a table into several, whose few rows are joined.
/// The time to compile a kernel grows faster than its size, and these mostly share their kernels.
void splitWideAggregates(Plan& plan, Estimator& estimator);

/// Numbers the joins, proves their builds unique, and keeps only a unique key as the key.
void finishJoins(Plan& plan, Tables tables);

/// Sets every `keyFilters` and `estimatedRows`, and puts the best conditions of a Filter first.
void placeKeyFilters(Plan& plan, Tables tables, Estimator& estimator);

}  // namespace kiln::optimizer
