#pragma once

#include <map>
#include <string>

#include "QueryEngine/DuckDb/DuckDb.h"

namespace kiln {

/// A call of `read_csv`.
struct CsvCall {
  /// @param pattern  SQL for the path or paths.
  std::string sql(const std::string& pattern) const;
  bool operator==(const CsvCall&) const = default;

  std::map<std::string, std::string> arguments;  ///< Each value is SQL.
  std::map<std::string, std::string> types;      ///< By the column's name.
};

/// DuckDB takes a column's type from the first rows, and then rounds a later 2.5 to an integer or
/// drops a later time of day. This reads all rows, and gives such columns a type that holds them.
void widenTypes(CsvCall& call, const std::string& pattern, Connection& connection,
                const StopToken& stop);

}  // namespace kiln
