#pragma once

#include "QueryEngine/Optimizer/Nodes.h"

namespace kiln {

/// Moves each occurrence of `call` in an optimised plan into a Compute of delegated expressions
/// (see `isDelegating`), beneath the node that uses it. With it goes all that guards it, since only
/// a row that reaches an expression may fail, and all that takes a value of a type that Kiln lacks.
/// If `call` is a column, the Window that defines it becomes such a Compute.
/// @return  False if there is one that cannot be moved, or none. The plan is then of no use.
bool delegate(Plan& plan, const Expr& call);
bool delegateWindow(Plan& plan, ColumnId first);

/// Moves each call of `kEffectFunction` into such a Compute just above its Draw, however far the
/// optimizer has moved or copied it. Gives the column of the first, if any.
/// @throws UnsupportedError  That cannot be done.
std::optional<ColumnId> delegateEffects(Plan& plan);

/// Marks each Aggregate that has a function which Kiln lacks, unless one of them depends on the
/// order of its rows or gives a type that Kiln lacks. Says whether there was one.
bool delegateAggregates(Plan& plan);

/// For `Forced::Delegation`.
void delegateSome(Plan& plan);

/// Whether Kiln's part of the work outweighs taking the delegated rows to DuckDB and back.
bool paysToDelegate(const Plan& plan, optimizer::Tables tables, uint64_t memoryBytes);

}  // namespace kiln
