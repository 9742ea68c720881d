#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "QueryEngine/Engine/Registry.h"
#include "QueryEngine/Sql/Catalog.h"
#include "QueryEngine/Sql/ParquetScans.h"

namespace kiln {

/// What a registered name stands for: rows in memory, or files. Arrow files are both.
struct Registration {
  std::string name;
  std::string key;  ///< Under which its rows are lent.
  std::shared_ptr<ColumnSource> rows;
  TablePtr table;
  bool isShared = false;  ///< Whether the engine has it too.
  std::string path;
  std::string pattern;               ///< SQL for the files of `path`.
  std::vector<std::string> matches;  ///< Those, if they are remote.
  FileWatch files;
};

using RegistrationPtr = std::shared_ptr<const Registration>;

/// The registered names. In DuckDB each is a temporary view. Those of rows in memory are also the
/// engine's tables, whichever of its handles registered them.
class Registrations {
 public:
  Registrations(Connection& connection, Catalog& catalog, ParquetScans& parquet,
                RemoteFiles& remote, std::shared_ptr<Registry> registry)
      : connection_(connection),
        catalog_(catalog),
        parquet_(parquet),
        remote_(remote),
        registry_(std::move(registry)) {}

  /// Takes over what other handles have done to the engine's tables.
  void followEngine();

  /// @throws InputError  A temporary table has the name, or `rows` have no column.
  void add(const std::string& name, std::shared_ptr<ColumnSource> rows, bool isShared,
           const StopToken& stop);
  /// Of a Parquet, CSV, JSON or Arrow file, or a folder or glob of them, local or remote.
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
  void defineRows(const std::string& name, const NamedTable& rows, bool isShared);
  std::string patternOf(const std::string& path, const StopToken& stop);
  bool isCurrent(const Registration& entry, const StopToken& stop);
  void dropView(const std::string& name);
  /// Tells the engine that `previous`, which may be null, has given way to what now has this name.
  void publish(const std::string& name, const RegistrationPtr& previous);
  std::string newKey();
  static Effect effectOn(const Statement& statement, size_t position);
  std::pair<Effect, std::string> effectOf(const Statement& statement) const;

  Connection& connection_;
  Catalog& catalog_;
  ParquetScans& parquet_;
  RemoteFiles& remote_;
  std::shared_ptr<Registry> registry_;
  std::optional<uint64_t> followed_;  ///< The registry's version.
  std::set<std::string> publishedInTransaction_;
  Entries entries_;
  std::optional<Entries> beforeTransaction_;
  uint64_t keys_ = 0;
};

/// A query for the rows of a lent CSV table, whose types may differ whenever it runs.
/// @param key  SQL.
std::string selectLentCsv(const std::string& key);

}  // namespace kiln
