#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "QueryEngine/Readers/TableReference.h"
#include "QueryEngine/Sql/Catalog.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// Tables that are registered from Arrow. In DuckDB each is a temporary table, which stays empty
/// until DuckDB itself is about to run a statement that may read it.
class ArrowTables {
 public:
  ArrowTables(Connection& connection, Catalog& catalog, unsigned threads)
      : connection_(connection), catalog_(catalog), threads_(threads) {}

  /// @throws InputError  The name is taken, or `rows` have no column.
  void add(const std::string& name, std::shared_ptr<ColumnSource> rows, const StopToken& stop);
  /// Says whether there was one.
  bool remove(const std::string& name);

  /// What a scan stands for, if it is one of these.
  TablePtr find(const TableReference& scanned) const;

  /// Fills the tables that DuckDB reads merely to bind `query`.
  void beforeBinding(const Statement& query, const StopToken& stop);
  /// Fills the tables that `statement` may read.
  /// @throws InputError  It would change one.
  void beforeRunning(const Statement& statement, const StopToken& stop);
  /// Forgets a table that `statement` dropped.
  void afterRunning(const Statement& statement);

  /// A rollback undoes registering and filling, as it undoes their effect in DuckDB.
  void beginTransaction() { beforeTransaction_ = entries_; }
  void endTransaction(bool committed);

 private:
  struct Entry {
    std::string name;
    /// DuckDB's table. It is `name`, unless there are columns that DuckDB cannot hold; then `name`
    /// is a view of it, in which they fail when read.
    std::string storage;
    std::shared_ptr<ColumnSource> rows;  ///< The columns of `storage`.
    TablePtr table;
    bool filled = false;
  };
  using Entries = std::map<std::string, Entry>;  ///< By name in lower case.

  const Entry* targetOf(const Statement& statement) const;
  void fillUsedBy(const Statement& statement, const StopToken& stop);
  void fill(Entry& entry, const StopToken& stop);

  Connection& connection_;
  Catalog& catalog_;
  unsigned threads_;
  Entries entries_;
  std::optional<Entries> beforeTransaction_;
};

}  // namespace kiln
