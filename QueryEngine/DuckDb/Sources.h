#pragma once

#include <memory>
#include <string>

#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Storage/ColumnSource.h"

// Columns that DuckDB reads. A part is a range of rows, and each is read on its own connection.

namespace kiln {

struct QueriedRows {
  std::string name;
  std::vector<Field> schema;
  FileWatch files;  ///< A read fails once they have changed.
  std::shared_ptr<Database> database;
  /// Set for rows that no other connection can see, such as temporary or uncommitted ones. Nothing
  /// else may use it during a read.
  std::shared_ptr<Connection> onlyConnection;
};

struct QueriedPart {
  BoundSql from;  ///< What follows FROM. It must give its rows in one order.
  std::optional<uint64_t> rows;
  std::vector<uint64_t> boundaries;  ///< Ascending; see `ColumnSource::nextBoundary`.
};

std::shared_ptr<ColumnSource> openQuery(QueriedRows rows, std::vector<QueriedPart> parts);
inline std::shared_ptr<ColumnSource> openQuery(QueriedRows rows, BoundSql from) {
  return openQuery(std::move(rows), std::vector{QueriedPart{std::move(from)}});
}

}  // namespace kiln
