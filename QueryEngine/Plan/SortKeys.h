#pragma once

#include "QueryEngine/Plan/Expr.h"
#include "Shared/Text.h"

namespace kiln {

/// An aggregate's ORDER BY is its last argument: a call of this function, as in DuckDB's plans,
/// with a value and a direction for each key. It is taken apart, and never evaluated.
inline constexpr std::string_view kSortKeyFunction = "create_sort_key";

inline ExprPtr sortDirection(bool descending, bool nullsFirst) {
  return literal(concat(descending ? "DESC" : "ASC", " NULLS ", nullsFirst ? "FIRST" : "LAST"),
                 TypeId::Varchar);
}

}  // namespace kiln
