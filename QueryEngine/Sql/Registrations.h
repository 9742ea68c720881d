#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "QueryEngine/Sql/Catalog.h"
#include "QueryEngine/Sql/ParquetScans.h"
#include "QueryEngine/Storage/Table.h"

namespace kiln {

/// What a registered name stands for: rows in memory, or files.
struct Registration {
  std::string name;
  std::string key;  ///< Under which its rows are lent.
  std::shared_ptr<ColumnSource> rows;
  TablePtr table;
  std::string path;
  std::string pattern;  ///< SQL for the files of `path`.
  FileWatch files;
};

using RegistrationPtr = std::shared_ptr<const Registration>;

/// The registered names. In DuckDB each is a temporary view.
class Registrations {
 public:
  Registrations(Connection& connection, Catalog& catalog, ParquetScans& parquet)
      : connection_(connection), catalog_(catalog), parquet_(parquet) {}

  /// @throws InputError  A temporary table has the name, or `rows` have no column.
  void add(const std::string& name, std::shared_ptr<ColumnSource> rows, TablePtr table,
           const StopToken& stop);
  /// Of a Parquet or CSV file, or a folder or glob of them.
  void addFiles(const std::string& name, const std::string& path, const StopToken& stop);
  /// Says whether there was one.
  bool remove(const std::string& name);

  /// Null if there is none.
  RegistrationPtr find(const std::string& name) const;
  RegistrationPtr findByKey(const std::string& key) const;

  /// Brings the views among `dependencies` up to date with their files, and adds those.
  /// @return  Whether any view changed, which makes `dependencies` out of date.
  bool refresh(Dependencies& dependencies, const StopToken& stop);

  /// Says whether `statement` drops one, which this call then has done.
  /// @throws InputError  It would change the rows of one.
  bool beforeRunning(const Statement& statement);
  /// Removes the one whose name `statement` has given to another table or view.
  void afterRunning(const Statement& statement);

  /// A rollback undoes registering, as it undoes the views.
  void beginTransaction() { beforeTransaction_ = entries_; }
  void endTransaction(bool committed);

 private:
  enum class Effect : uint8_t { None, Drops, Hides, Replaces, Changes };
  using Entries = std::map<std::string, RegistrationPtr>;  ///< By name in lower case.

  void define(Registration entry, const std::string& query, const StopToken& stop);
  std::string newKey();
  static Effect effectOn(const Statement& statement, size_t position);
  std::pair<Effect, std::string> effectOf(const Statement& statement) const;

  Connection& connection_;
  Catalog& catalog_;
  ParquetScans& parquet_;
  Entries entries_;
  std::optional<Entries> beforeTransaction_;
  uint64_t keys_ = 0;
};

/// A query for the rows of a lent CSV table, whose types may differ whenever it runs.
/// @param key  SQL.
std::string selectLentCsv(const std::string& key);

}  // namespace kiln
