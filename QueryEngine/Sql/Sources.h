#pragma once

#include <memory>
#include <string>

#include "QueryEngine/Sql/DuckDb.h"
#include "QueryEngine/Sql/FileWatch.h"
#include "QueryEngine/Sql/TableReference.h"
#include "QueryEngine/Storage/ColumnSource.h"

// Columns that DuckDB reads. A part is a range of rows, and each is read on its own connection.

namespace kiln {

/// Some rows of one of the table's files, as one part.
/// @param file  A read fails once it has changed.
std::shared_ptr<ColumnSource> readParquetRows(const TableReference& table, const std::string& path,
                                              uint64_t begin, uint64_t end, bool isWholeFile,
                                              FileWatch file, std::shared_ptr<Database> database);

struct StoredTable {
  std::string sqlName;
  std::vector<Field> schema;
  std::shared_ptr<Database> database;
  /// Set for rows that no other connection can see: temporary or uncommitted ones. Nothing else
  /// may use it during a read.
  std::shared_ptr<Connection> onlyConnection;
  bool scansInOrder = true;     ///< DuckDB's `preserve_insertion_order`.
  std::shared_ptr<void> owner;  ///< Kept as long as the source.
};

struct StoredSource {
  std::shared_ptr<ColumnSource> source;
  /// Rows were deleted, so a checkpoint may renumber the others, which spoils the parts.
  bool hasGaps = false;
};

StoredSource openStoredTable(StoredTable table, const StopToken& stop);

}  // namespace kiln
