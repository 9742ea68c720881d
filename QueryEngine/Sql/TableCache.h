#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/DuckDb/Scratch.h"
#include "QueryEngine/DuckDb/SqlColumns.h"
#include "QueryEngine/Readers/Parquet/ParquetTable.h"
#include "QueryEngine/Readers/TableReference.h"
#include "QueryEngine/Sql/Catalog.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// One way to read some CSV files, as they were when it was made.
struct CsvRelation {
  std::string sql;  ///< 'name.csv' or read_csv(...).
  std::string name;
  FileWatch files;
  std::vector<SqlColumn> columns;
  TablePtr table;  ///< Null until a plan scans it.
};

/// A session's tables, which keep their columns from query to query until they are outdated.
class TableCache {
 public:
  TableCache(std::shared_ptr<Database> database, std::shared_ptr<Connection> connection,
             Scratch& scratch)
      : database_(std::move(database)), connection_(std::move(connection)), scratch_(scratch) {}

  /// Drops what `statement` may change. Call it whether or not the statement succeeds.
  void outdate(const Statement& statement);
  /// Drops the tables whose files changed, and says whether there were any.
  bool dropChangedFiles();

  /// Adds the table's files to `files`.
  ParquetTable& openParquet(const TableReference& reference, FileWatch& files,
                            const StopToken& stop);
  TablePtr openStored(const TableReference& reference, const Settings& settings, bool inTransaction,
                      const StopToken& stop);

  /// Reads no more of the files than it takes to find their columns.
  std::shared_ptr<CsvRelation> describeCsv(const std::string& relation,
                                           const std::vector<std::string>& paths,
                                           const StopToken& stop);
  /// Parses the files, once, into a table of the scratch database, from which columns then load.
  TablePtr openCsv(CsvRelation& csv, const std::vector<Field>& schema, const StopToken& stop);

 private:
  struct Entry {
    TableReference reference;
    TablePtr table;  ///< This, or the next.
    std::shared_ptr<ParquetTable> parquet;
    FileWatch files;
    bool hasGaps = false;
  };
  const Entry* find(const TableReference& reference) const;

  std::shared_ptr<Database> database_;
  std::shared_ptr<Connection> connection_;
  Scratch& scratch_;
  std::vector<Entry> entries_;
  std::map<std::string, std::shared_ptr<CsvRelation>> csvs_;  ///< By `CsvRelation::sql`.
  uint64_t parsedCsvs_ = 0;
};

}  // namespace kiln
