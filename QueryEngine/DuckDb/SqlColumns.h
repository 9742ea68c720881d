#pragma once

#include <string>
#include <vector>

#include "QueryEngine/DuckDb/DuckDb.h"

namespace kiln {

struct SqlColumn {
  std::string name;
  std::string type;
  bool operator==(const SqlColumn&) const = default;
};

/// The names and types that DuckDB gives the result of `query`.
std::vector<SqlColumn> describeQuery(const std::string& query, Connection& connection,
                                     const StopToken& stop);

/// A query for the rows that `Connection::ingest` put in `table`. An empty type means no cast.
std::string selectIngested(const std::string& table, const std::vector<SqlColumn>& columns);

}  // namespace kiln
