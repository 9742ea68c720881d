#pragma once

#include <memory>
#include <string>

#include "QueryEngine/DuckDb/DuckDb.h"
#include "QueryEngine/Readers/FileWatch.h"
#include "QueryEngine/Readers/TableReference.h"
#include "QueryEngine/Storage/ColumnSource.h"

// Columns that DuckDB reads. A part is a range of rows, and each is read on its own connection.

namespace kiln {

/// The `fields` of what follows FROM, which has `schema`'s columns under their names, as one
/// stream. It fails unless there are `rows` and `files` are unchanged.
Owned<ArrowArrayStream> readQuery(const std::string& name, const std::string& from,
                                  std::vector<Field> schema, std::span<const size_t> fields,
                                  uint64_t rows, FileWatch files,
                                  std::shared_ptr<Database> database, const StopToken& stop);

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
