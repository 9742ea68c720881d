#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/DuckDb/Scratch.h"
#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Sql/CsvFiles.h"
#include "QueryEngine/Sql/Registrations.h"
#include "QueryEngine/Sql/TableCache.h"
#include "Shared/FunctionRef.h"

namespace kiln {

struct BoundQuery {
  Plan plan;
  std::vector<TablePtr> tables;            ///< By `Scan::table`.
  std::vector<TableReference> references;  ///< What each of those reads.
  std::string timeZone;
  bool timeZoneIsUtc = true;
  std::string notice;     ///< About how a file was read.
  bool reusable = false;  ///< Whether the plan holds for as long as `isCurrent`.
  /// Whether no statement and no file has changed anything since. For any thread, at any time.
  std::function<bool()> isCurrent;
};

struct TranslatedPlan;

struct StatementResult : ArrowRows {
  std::string notice;
};

/// One connection to the user's database, and Kiln's view of it. Whoever uses it, or loads a table
/// that it gave out, holds the `lock` if other threads or connections may too.
class Frontend {
 public:
  /// @param database  A file, or empty for a database in memory.
  /// @param threads  At least 1.
  Frontend(const std::string& database, unsigned threads, bool safeCsv = false,
           std::shared_ptr<Registry> registry = std::make_shared<Registry>());
  /// Another connection to the database of `first`, with which it shares resident columns.
  Frontend(const Frontend& first, std::shared_ptr<Registry> registry);

  [[nodiscard]] auto lock(const StopToken& stop) { return database_->lock(stop); }

  /// @param willFallBack  Lets a wrong query count as unsupported, since DuckDB then says so.
  /// @throws InputError  The query is wrong.
  /// @throws UnsupportedError  Only DuckDB can run it.
  BoundQuery bind(const Statement& query, const StopToken& stop, bool willFallBack = false);

  /// Binds a query that is to run only after others, if they cannot notice that.
  /// @throws Error  They could.
  BoundQuery bindAhead(const Statement& query, const StopToken& stop);

  /// Binds `query` and calls `load`, which reads its tables; and again if that widens a CSV's type.
  void bindAndLoad(const Statement& query, bool willFallBack, const StopToken& stop,
                   FunctionRef<void(BoundQuery&)> load);

  /// Runs a statement in DuckDB.
  StatementResult run(const Statement& statement, const StopToken& stop);
  /// The same with `rows` in place of its inner query.
  StatementResult runWithRows(const Statement& statement, std::shared_ptr<ColumnSource> rows,
                              const StopToken& stop);

  void registerFile(const std::string& table, const std::string& path, const StopToken& stop);
  void registerTable(const std::string& table, std::shared_ptr<ColumnSource> rows,
                     const StopToken& stop);
  /// Says whether a file or a table was registered under that name.
  bool unregister(const std::string& table);

  using LentTables = std::map<std::string, std::shared_ptr<ColumnSource>>;
  /// Registers the tables of one statement while it lives, without outdating any plan.
  class StatementTables {
   public:
    StatementTables(Frontend& frontend, const LentTables& tables, const StopToken& stop);
    StatementTables(const StatementTables&) = delete;
    StatementTables& operator=(const StatementTables&) = delete;
    ~StatementTables();

   private:
    explicit StatementTables(Registrations& registrations) : registrations_(registrations) {}

    Registrations& registrations_;
    std::vector<std::string> names_;
  };

  // The next two need no lock.

  bool inTransaction() const { return inTransaction_; }
  /// For a query that failed in Kiln: aborts the transaction, if any, as DuckDB would have.
  void failTransaction();

  /// Set to the user's time zone. Unlike the rest, it may then be used by any thread.
  Scratch& scratch(const StopToken& stop);

 private:
  class Reading;

  Frontend(std::shared_ptr<Database> database, bool isFile, bool safeCsv,
           std::shared_ptr<Registry> registry, const std::shared_ptr<TableCache::Shared>& shared);

  bool isAborted() const { return inTransaction_ && aborted_; }
  /// Follows what other connections, other handles and changes to files have done.
  void catchUp();
  void noteChange();
  std::pair<TablePtr, std::shared_ptr<ColumnSource>> lend(const std::string& key,
                                                          const StopToken& stop);
  BoundQuery translate(Reading& reading, const StopToken& stop);
  TranslatedPlan plan(const std::string& query, const StopToken& stop);
  std::string serializePlan(const std::string& query, bool ordersJoins, const StopToken& stop);
  StatementResult runOnce(const Statement& statement, const StopToken& stop);
  void endTransaction(const Statement& statement, const StopToken& stop);
  void settle(const Statement& statement, const StopToken& stop);

  std::shared_ptr<Database> database_;
  std::shared_ptr<Connection> connection_;
  Connection settingsConnection_;  ///< Works even when the user's transaction has failed.
  std::shared_ptr<Scratch> scratch_;
  Catalog catalog_;
  TableCache tables_;
  CsvFiles csv_;
  ParquetScans parquetScans_;
  Registrations registrations_;
  bool isFile_;
  bool safeCsv_;
  uint64_t knownVersion_ = 0;            ///< Of the database, as of which the caches hold.
  std::weak_ptr<const void> statement_;  ///< The identity of the one that is being bound.
  std::shared_ptr<ColumnSource> innerRows_;
  bool bindsAhead_ = false;
  std::atomic<bool> inTransaction_ = false;
  std::atomic<bool> aborted_ = false;
};

}  // namespace kiln
