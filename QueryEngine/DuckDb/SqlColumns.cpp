#include "QueryEngine/DuckDb/SqlColumns.h"

#include "Shared/Text.h"

namespace kiln {

std::vector<SqlColumn> describeQuery(const std::string& query, Connection& connection,
                                     const StopToken& stop) {
  std::vector<SqlColumn> columns;
  for (const auto& row : connection.queryText("DESCRIBE " + query, stop)) {
    columns.push_back({row[0], row[1]});
  }
  return columns;
}

std::string selectIngested(const std::string& table, const std::vector<SqlColumn>& columns) {
  size_t position = 0;
  const auto select = [&position](const SqlColumn& column) {
    const std::string source = concat("ingested.c", position++);
    return concat(column.type.empty() ? source : concat("CAST(", source, " AS ", column.type, ')'),
                  column.name.empty() ? "" : " AS " + quoteName(column.name));
  };
  return concat("SELECT ", join(columns, ", ", select), " FROM temp.main.", quoteName(table),
                " AS ingested");
}

}  // namespace kiln
