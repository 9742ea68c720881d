#pragma once

#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/DuckDb/Scratch.h"
#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Sql/ArrowTables.h"
#include "QueryEngine/Sql/Catalog.h"
#include "QueryEngine/Sql/FileTables.h"
#include "QueryEngine/Sql/TableCache.h"

namespace kiln {

struct BoundQuery {
  Plan plan;
  std::vector<TablePtr> tables;  ///< By `Scan::table`.
  bool timeZoneIsUtc = true;
  /// Whether the plan holds until the next statement other than a query, or a change to `files`.
  bool reusable = false;
  FileWatch files;
  double loadMs = 0;                       ///< Spent opening tables, which parses a CSV.
  std::vector<TableReference> references;  ///< What each of `tables` reads.
};

/// The user's DuckDB database, and Kiln's view of it. For one thread at a time, and a load of the
/// tables that it gave out counts as a use.
class Frontend {
 public:
  /// @param database  A file, or empty for a database in memory.
  /// @param threads  At least 1.
  Frontend(const std::string& database, unsigned threads, bool safeCsv = false);

  /// @throws InputError  The query is wrong.
  /// @throws UnsupportedError  Only DuckDB can run it.
  BoundQuery bind(const Statement& query, const StopToken& stop);

  /// Runs a statement in DuckDB. The schema is empty if it does not return rows.
  ArrowRows run(const Statement& statement, const StopToken& stop);

  /// Runs a statement in DuckDB with `rows`, which have `fields`, in place of its inner query.
  ArrowRows runWithRows(const Statement& statement, const std::vector<Field>& fields,
                        ArrowRows rows, const StopToken& stop);

  /// Makes a temporary view of Parquet or CSV files.
  void registerFile(const std::string& table, const std::string& path, const StopToken& stop);

  void registerTable(const std::string& table, std::shared_ptr<ColumnSource> rows,
                     const StopToken& stop);

  /// Says whether a file or a table was registered under that name.
  bool unregister(const std::string& table, const StopToken& stop);

  ArrowTables& arrowTables() { return arrowTables_; }

  /// Forgets the tables whose files changed, and says whether there were any.
  bool dropChangedFiles() { return tables_.dropChangedFiles(); }

  bool inTransaction() const { return inTransaction_; }

  /// Set to the user's time zone. Unlike the rest, it may then be used by any thread.
  Scratch& scratch(const StopToken& stop);

 private:
  BoundQuery translate(const Statement& query, const StopToken& stop);
  std::string serializePlan(const std::string& query, const StopToken& stop);
  ArrowRows endTransaction(const Statement& statement, const StopToken& stop);
  void outdate(const Statement& statement);

  std::shared_ptr<Database> database_;
  std::shared_ptr<Connection> connection_;
  Connection settingsConnection_;  ///< Works even when the user's transaction has failed.
  Scratch scratch_;
  Catalog catalog_;
  TableCache tables_;
  ParquetScans parquetScans_;
  FileTables fileTables_;
  ArrowTables arrowTables_;
  bool safeCsv_;
  bool inTransaction_ = false;
};

}  // namespace kiln
