#pragma once

#include "QueryEngine/Import/DuckDbPlan/ExprTranslator.h"
#include "QueryEngine/Import/DuckDbPlan/PlanTranslator.h"

// What the files that translate operators share. An input with no columns stands for one that is
// unknown, and what is made of it only shows whether the operator is supported.

namespace kiln {

/// The members that any operator may have.
inline const std::initializer_list<std::string_view> kOperatorKeys = {"type", "children"};

/// A new column for the value of `expr`, which `json` describes.
ColumnId columnFor(Plan& plan, const Json& json, const Expr& expr);

std::vector<Sort::Key> translateOrder(const JsonArray& keys, const Plan& plan,
                                      const Columns& input);

/// The columns at the `positions` of a projection map; all of them if it is empty.
Columns selectColumns(const Columns& columns, const JsonArray& positions);

/// A LOGICAL_GET, with the filters that were pushed into it.
Relation translateScan(const Json& get, TranslatedPlan& target);

/// The columns that a LOGICAL_GET can read.
std::vector<Field> translateSchema(const Json& get);
/// Applies its filters to `source`, and picks its columns. `columnOf` a field may add that to it.
Relation projectScan(const Json& get, NodePtr source, Plan& plan,
                     FunctionRef<ColumnId(size_t)> columnOf);

/// Whether a LOGICAL_GET is of `unnest`, `range` or `generate_series`.
bool isListFunction(const Json& get);
/// @param lateral  Its input, if its arguments are not constants.
Relation translateListFunction(const Json& get, std::optional<Relation> lateral, Plan& plan);
Relation translateUnnest(const Json& op, Relation input, Plan& plan);

Relation translateSample(const Json& op, Relation input);

/// A LOGICAL_RECURSIVE_CTE.
Relation translateRecursion(const Json& op, Relation start, Relation round, Plan& plan);

/// A LOGICAL_COMPARISON_JOIN, LOGICAL_DELIM_JOIN or LOGICAL_ANY_JOIN.
Relation translateJoin(const Json& join, Relation left, Relation right, Plan& plan);
Relation translateAsofJoin(const Json& join, Relation left, Relation right, Plan& plan);

/// A LOGICAL_AGGREGATE_AND_GROUP_BY, with any grouping sets.
Relation translateGrouping(const Json& op, Relation input, Plan& plan);
Relation translateDistinct(const Json& op, Relation input, Plan& plan);
/// A window with this one function.
Window translateWindowExpr(const Json& expr, Plan& plan, const Columns& input);
/// A LOGICAL_WINDOW: a node for each way in which its functions partition and order rows.
Relation translateWindows(const Json& op, Relation input, Plan& plan);
/// A LOGICAL_UNION, LOGICAL_INTERSECT or LOGICAL_EXCEPT.
Relation translateSetOperation(const Json& op, std::vector<Relation> inputs, Plan& plan);

}  // namespace kiln
