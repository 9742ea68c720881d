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

/// What follows FROM, as one part. It must give its rows in one order.
std::shared_ptr<ColumnSource> openQuery(QueriedRows rows, BoundSql from);

struct StoredSource {
  std::shared_ptr<ColumnSource> source;
  /// Rows were deleted, so a checkpoint may renumber the others, which spoils the parts.
  bool hasGaps = false;
  /// Its rows are chosen by their numbers, so it stays as it is when the table gains others.
  bool isNumbered = false;
};

/// @param table  Its name is SQL.
/// @param scansInOrder  DuckDB's `preserve_insertion_order`.
/// @param firstRow  Not 0 only for the rows that follow a numbered source with no gaps.
StoredSource openStoredTable(const QueriedRows& table, bool scansInOrder, uint64_t firstRow,
                             const StopToken& stop);

}  // namespace kiln
