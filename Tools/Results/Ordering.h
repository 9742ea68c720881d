#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "Tools/Results/TextResult.h"

namespace kiln::tools {

/// What a query's outermost ORDER BY and LIMIT fix about its rows.
struct Ordering {
  /// The query with its hidden sort keys as further columns, no OFFSET and a much larger LIMIT.
  /// Empty if the query's own result shows every tie.
  std::string widerQuery;
  std::vector<size_t> keyColumns;  ///< Rows tie when these are equal.
  size_t offset = 0;               ///< Where the query's rows start among the wider query's.
};

/// Reads the ordering from DuckDB's syntax tree of a query that gave `rowCount` rows of `columns`.
/// Holds nothing if the query has a form that cannot be widened.
std::optional<Ordering> findOrdering(Session& duckDb, std::string_view query,
                                     std::span<const ResultColumn> columns, size_t rowCount);

}  // namespace kiln::tools
