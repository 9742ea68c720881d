#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/DuckDb/RemoteFiles.h"
#include "QueryEngine/DuckDb/Scratch.h"
#include "QueryEngine/DuckDb/StoredRows.h"
#include "QueryEngine/Engine/Registry.h"
#include "QueryEngine/Readers/Parquet/ParquetCache.h"
#include "QueryEngine/Readers/TableReference.h"
#include "QueryEngine/Sql/Catalog.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// One call of DuckDB's read_csv or read_json, over files as they were when it was made.
struct ReaderCall {
  BoundSql call;
  std::string name;
  FileWatch files;
  std::vector<SqlColumn> columns;
  TablePtr table;  ///< Null until a plan scans it.
  /// For plans that use every column. Only then does read_json refuse a key that it did not expect.
  TablePtr wholeTable;
};

/// A connection's tables, which keep their columns from query to query until they are outdated.
/// Its users hold the database's lock.
class TableCache {
 public:
  /// What connections have in common: committed tables, and Parquet files.
  struct Shared;
  static std::shared_ptr<Shared> makeShared(unsigned threads, std::shared_ptr<Registry> registry);

  TableCache(std::shared_ptr<Database> database, std::shared_ptr<Connection> connection,
             std::shared_ptr<Scratch> scratch, std::shared_ptr<Shared> shared, RemoteFiles& remote);
  const std::shared_ptr<Shared>& shared() const { return shared_; }

  /// Drops what `statement` may change. Call it whether or not the statement succeeds.
  void outdate(const Statement& statement);
  /// In its place, after an UPDATE or a DELETE of the tables of this name has succeeded.
  void noteEdit(const std::string& table, const TableEdit& edit);
  /// Whether that would spare a long load.
  bool gainsByEdit(const std::string& table) const;
  /// For a statement that may change any table.
  void outdateAll();
  /// For when other connections were at work. They have seen to what is shared.
  void outdateOwn();
  /// Drops the shared tables if the database has a version that no `noteChange` told of.
  void catchUp(uint64_t version);
  /// This connection has moved the database on from `version`.
  void noteChange(uint64_t version);

  void beginTransaction();
  void endTransaction(bool committed);
  /// Only frees memory: a table is checked when it is opened.
  void dropChangedFiles();

  /// A table with every row that a pruned plan's scans of `Scan::table` can let through. Adds its
  /// files to `files`, and calls `chooseLeaves`.
  TablePtr openParquet(const TableReference& reference, Plan& pruned, size_t table,
                       FileWatch& files, bool mayOverlap, const StopToken& stop);
  TablePtr openStored(const TableReference& reference, const Settings& settings,
                      const StopToken& stop);

  /// Reads no more of the files than it takes to find their columns.
  /// @param call  Its parameters' variables must be set.
  std::shared_ptr<ReaderCall> describeCall(const Statement& call,
                                           const std::vector<std::string>& paths, bool mayKeep,
                                           const StopToken& stop);
  TablePtr openCall(ReaderCall& reader, const std::vector<Field>& schema, const Plan& pruned,
                    size_t table, const Settings& settings);

 private:
  struct Entry {
    TableReference reference;
    TablePtr table;
    std::shared_ptr<StoredRows> rows;  ///< Its source, unless any change drops it.
    std::vector<TableEdit> edits;
    bool mayHaveChanged = false;  ///< By those, by appends, or by a checkpoint.
  };

  /// In lower case. With none, any table is meant.
  using Names = std::optional<std::set<std::string>>;

  void drop(const Names& changed);
  /// @param edit  Null for a table that may only have gained rows.
  static void follow(std::vector<Entry>& entries, const std::string& table, const TableEdit* edit);
  void follow(const std::string& table, const TableEdit* edit);

  std::shared_ptr<Database> database_;
  std::shared_ptr<Connection> connection_;
  std::shared_ptr<Scratch> scratch_;
  std::shared_ptr<Shared> shared_;
  RemoteFiles& remote_;
  Sweeper sweeper_;
  std::vector<Entry> own_;  ///< Temporary tables, and all that a transaction sees.
  bool inTransaction_ = false;
  bool wasAlone_ = false;  ///< No other connection has changed anything since it began.
  Names changedInTransaction_;
  /// By table. One that has only grown has none.
  std::map<std::string, std::vector<TableEdit>> editedInTransaction_;
  std::map<std::pair<std::string, std::vector<std::string>>, std::shared_ptr<ReaderCall>>
      calls_;  ///< By call.
};

}  // namespace kiln
