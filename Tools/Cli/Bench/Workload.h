#pragma once

#include <string>
#include <vector>

namespace kiln::tools {

struct BenchQuery {
  std::string name;
  std::string sql;
};

/// The .sql files of `folder` in the order of their names, each holding one query.
/// @param only  Comma-separated names or wildcard patterns; none for every query.
/// @throws InputError  There is no query, or a pattern matches none.
std::vector<BenchQuery> readQueries(const std::string& folder,
                                    const std::vector<std::string>& only);

/// Those of a table's `columns` that the queries may read, judged by the words in them. It errs
/// towards more, and is empty if they never name the table.
std::vector<std::string> columnsMentioned(const std::vector<BenchQuery>& queries,
                                          const std::string& table,
                                          const std::vector<std::string>& columns);

}  // namespace kiln::tools
