#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "QueryEngine/DuckDb/FileLocks.h"
#include "Shared/PrivateFolder.h"
#include "Shared/StopToken.h"

struct _duckdb_database;  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

namespace kiln {

class LentRows;
class SqlFunctions;

/// An instance of DuckDB. It spills into a folder that only it uses and only its user can enter.
class Database {
 public:
  /// DuckDB's settings, by their names in lower case.
  using Config = std::map<std::string, std::string>;

  /// The one instance that a file has in this process. An empty `path` gives a new one in memory.
  /// @throws InputError  DuckDB or the file cannot be opened, or is open with another `config`.
  static std::shared_ptr<Database> open(const std::string& path, unsigned threads,
                                        const Config& config = {});
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;
  ~Database();

  unsigned threads() const { return threads_; }
  SqlFunctions& functions() const { return *functions_; }

  /// Held while a query is planned, which changes a global setting, and while a statement that may
  /// change anything runs.
  /// @param changesRows  Also waits until nobody has `keepRows`.
  [[nodiscard]] std::unique_lock<std::timed_mutex> lock(const StopToken& stop, bool changesRows);
  /// While the result lives no rows change, so that the many statements of a load see the same.
  /// The caller holds the lock.
  [[nodiscard]] std::shared_ptr<const void> keepRows() const { return keepers_; }

  /// Moves on whenever a connection may change anything. It may outlive the database.
  const std::shared_ptr<std::atomic<uint64_t>>& version() const { return version_; }

  // The callers of the next three hold the lock.

  /// Moves on whenever a connection may change the macros that others see.
  uint64_t& macroVersion() { return macroVersion_; }
  /// Makes a new private folder in `parent`, or by default among the temporary files.
  /// @return  Empty if that fails, which to DuckDB means no spilling.
  std::string makeSpillFolder(std::string parent = "");
  /// Locks exactly these attached files, of which each is read-only or not.
  void lockFiles(const std::map<std::string, bool>& files);

 private:
  friend class Connection;
  Database(const std::string& path, unsigned threads, Config chosen);

  struct Closer {
    void operator()(_duckdb_database* handle) const;
  };

  unsigned threads_;
  const Config config_;
  std::timed_mutex mutex_;
  std::shared_ptr<const void> keepers_ = std::make_shared<char>();
  std::shared_ptr<std::atomic<uint64_t>> version_ = std::make_shared<std::atomic<uint64_t>>();
  uint64_t macroVersion_ = 0;
  std::atomic<bool> broken_ = false;  ///< After a fatal error of DuckDB's.
  std::atomic<bool> hasHttpfs_ = false;
  std::list<PrivateFolder> spillFolders_;
  std::map<std::string, DatabaseFileLock> locks_;
  std::unique_ptr<LentRows> lentRows_;
  std::unique_ptr<SqlFunctions> functions_;
  std::unique_ptr<_duckdb_database, Closer> handle_;  ///< Last, so that it closes first.
};

/// Whether DuckDB may know this setting only once it has httpfs.
bool isHttpfsSetting(std::string_view name);

/// DuckDB's message about a file, and if that is a database too new for it, what opens that.
std::string withRemedy(std::string message);

}  // namespace kiln
