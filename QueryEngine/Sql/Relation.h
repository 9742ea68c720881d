#pragma once

#include "QueryEngine/Sql/ExprTranslator.h"
#include "QueryEngine/Sql/PlanTranslator.h"

// What the files that translate operators share.

namespace kiln {

/// A translated operator.
struct Relation {
  NodePtr node;
  Columns columns;
};

/// The members that any operator may have.
inline const std::initializer_list<std::string_view> kOperatorKeys = {"type", "children"};

/// The columns at the `positions` of a projection map; all of them if it is empty.
Columns selectColumns(const Columns& columns, const JsonArray& positions);

/// `input` itself if there are no conditions.
NodePtr filtered(NodePtr input, const std::vector<ExprPtr>& conditions);

/// A LOGICAL_GET, with the filters that were pushed into it.
Relation translateScan(const Json& get, TranslatedPlan& target);

/// A LOGICAL_COMPARISON_JOIN, LOGICAL_DELIM_JOIN or LOGICAL_ANY_JOIN.
Relation translateJoin(const Json& join, Relation left, Relation right, Plan& plan);

}  // namespace kiln
