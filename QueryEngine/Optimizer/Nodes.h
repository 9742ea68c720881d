#pragma once

#include <span>
#include <unordered_map>

#include "QueryEngine/Optimizer/Expressions.h"
#include "QueryEngine/Storage/Table.h"

// Small tools for taking plans apart and putting them together.

namespace kiln::optimizer {

using Tables = std::span<const TablePtr>;

/// Calls `visit` for each shared node in order, and then for the root.
void forEachTree(Plan& plan, FunctionRef<void(NodePtr&)> visit);

/// Calls `visit` for every node of the plan, inputs first. It may replace the node.
void rewriteBottomUp(Plan& plan, FunctionRef<void(NodePtr&)> visit);

/// `input` under a Filter, whose conditions are tested after any that it had, without repeats.
NodePtr filtered(NodePtr input, const Conditions& conditions);

/// `input` under a Compute, if there is anything to define.
NodePtr computed(NodePtr input, std::vector<Compute::Definition> definitions);

/// Replaces column references in the expressions of the node itself.
void substituteIn(Node& node, FunctionRef<ExprPtr(ColumnId)> replacement);

/// Whether running the node again costs less than storing its rows and reading them back.
bool isCheapToRepeat(const Node& node);

using Renames = std::unordered_map<ColumnId, ColumnId>;
/// A copy of a tree with no SharedScan and no key filter, which defines other columns.
NodePtr copyWithNewColumns(Plan& plan, const Node& node, Renames& renames);
/// A copy of the node alone, over an input whose columns `renames` has.
NodePtr copyOnto(Plan& plan, const Node& node, NodePtr input, Renames& renames);

/// The kind that gives the same rows with the sides exchanged, if there is one.
std::optional<JoinKind> mirrored(JoinKind kind);

/// Exchanges the sides of a join whose kind can be mirrored.
void swapSides(Node& node);

/// Whether the columns of this input can be replaced with NULLs.
bool padsInput(JoinKind kind, size_t input);

/// Whether a row of this input that has no match can be dropped beforehand.
bool ignoresUnmatched(JoinKind kind, size_t input);

/// The column of a table that `column` is, if the node is a Scan that defines it.
const Column* scannedColumn(const Node& node, ColumnId column, Tables tables);

/// Whether a join can find a value's row without building anything.
bool isIndexed(const Column& column);

}  // namespace kiln::optimizer
