#pragma once

#include <unordered_map>

#include "QueryEngine/Plan/PlanDocument.h"

namespace kiln {

/// A deep copy that defines new columns, and so may stand beside the original.
struct RenamedCopy {
  RenamedCopy(Plan& plan, const Node& original);

  /// An expression over the original's columns, in terms of the copy's.
  ExprPtr translate(const ExprPtr& expr) const;

  std::unordered_map<ColumnId, ExprPtr> columns;
  NodePtr node;
};

}  // namespace kiln
