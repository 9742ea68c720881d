#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/Arrow/ArrowStream.h"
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
  UserFunctions functions;
  std::string timeZone;
  bool isGregorian = true;
  std::string notice;       ///< About how a file was read.
  bool hasEffects = false;  ///< It uses the connection, so it must end within the `Turn`.
  bool reusable = false;    ///< Whether the plan holds for as long as `isCurrent`.
  /// Whether no statement and no file has changed anything since. For any thread, at any time.
  std::function<bool()> isCurrent;
};

class OpenQuery;
struct TranslatedPlan;

struct StatementResult : ArrowRows {
  std::string notice;
  MoreBatches more;
};

struct HowToRun {
  bool streams = false;  ///< A query may return with its first rows.
  /// One that changes nothing lets other connections go on once it is planned.
  bool letsOthersRun = false;
  bool bindsValues = false;  ///< Which is quicker for a short query.
};

/// One connection to the user's database, and Kiln's view of it. Whoever uses it, or loads a table
/// that it gave out, has a `Turn` if other threads or connections may too.
class Frontend {
 public:
  /// @param database  A file, or empty for a database in memory.
  /// @param threads  At least 1.
  Frontend(const std::string& database, unsigned threads, bool safeCsv = false,
           std::shared_ptr<Registry> registry = std::make_shared<Registry>(),
           const Database::Config& config = {});
  /// Another connection to the database of `first`, with which it shares resident columns.
  Frontend(const Frontend& first, std::shared_ptr<Registry> registry);

  /// The connection for one thread and, but for `letOthersRun`, the database too.
  class Turn {
   public:
    /// @param statement  What is to run, if that may change something.
    Turn(Frontend& frontend, const Statement* statement, const StopToken& stop);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

   private:
    Frontend& frontend_;
    std::unique_lock<std::timed_mutex> lock_;
  };
  /// Gives up the database until the next `bind` or `run`.
  /// @param reading  The rows of these tables stay as they are until the turn ends.
  void letOthersRun(std::span<const TableReference> reading = {});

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

  /// Whether DuckDB would find the query's rows through an index.
  bool isIndexLookup(const Statement& query, const StopToken& stop);

  /// Runs a statement in DuckDB.
  StatementResult run(const Statement& statement, const StopToken& stop, HowToRun how = {});
  /// The same with `rows` in place of its inner query.
  StatementResult runWithRows(const Statement& statement, std::shared_ptr<ColumnSource> rows,
                              const StopToken& stop);

  void registerFile(const std::string& table, const std::string& path, const StopToken& stop);
  void registerTable(const std::string& table, std::shared_ptr<ColumnSource> rows,
                     const StopToken& stop, bool isShared = true);
  void registerFunction(const UserFunctionPtr& function);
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

  // The next few need no turn.

  const std::shared_ptr<Database>& database() const { return database_; }
  /// Only for what it allows any thread.
  Connection& connection() const { return *connection_; }
  /// Whether a turn would first have to compute the rest of a query that streams.
  bool isStreaming() const { return isStreaming_; }
  /// As the last statement that streams, or `scratch`, has set it.
  Scratch& scratchAsItIs() const { return *scratch_; }

  bool inTransaction() const { return inTransaction_; }
  /// For a query that failed in Kiln: aborts the transaction, if any, as DuckDB would have.
  void failTransaction();

  /// Set to the user's time zone. Unlike the rest, it may then be used by any thread.
  Scratch& scratch(const StopToken& stop);
  const RemoteFiles& remoteFiles() const { return remote_; }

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
  std::string serializePlan(const std::string& query, std::string_view unwanted,
                            const StopToken& stop);
  void holdDatabase(const StopToken& stop);
  StatementResult runOnce(const Statement& statement, const StopToken& stop, HowToRun how);
  StatementResult open(const Statement& query, const StopToken& stop);
  TableEdit locate(const Statement& statement, const Statement::Edit& edit,
                   const Dependencies& dependencies, const StopToken& stop);
  void endTransaction(const Statement& statement, const StopToken& stop);
  void settle(const Statement& statement, const StopToken& stop);

  std::shared_ptr<Database> database_;
  std::shared_ptr<Connection> connection_;
  Connection settingsConnection_;  ///< Works even when the user's transaction has failed.
  std::shared_ptr<Scratch> scratch_;
  RemoteFiles remote_;
  Catalog catalog_;
  TableCache tables_;
  CsvFiles csv_;
  ParquetScans parquetScans_;
  std::shared_ptr<Registry> registry_;
  Registrations registrations_;
  bool isFile_;
  bool safeCsv_;
  uint64_t knownVersion_ = 0;            ///< Of the database, as of which the caches hold.
  std::weak_ptr<const void> statement_;  ///< The identity of the one that is being bound.
  std::shared_ptr<ColumnSource> innerRows_;
  bool bindsAhead_ = false;
  std::timed_mutex turn_;
  std::unique_lock<std::timed_mutex> databaseLock_;
  std::shared_ptr<const void> keptRows_;
  std::atomic<bool> isStreaming_ = false;
  std::shared_ptr<OpenQuery> openQuery_;
  std::atomic<bool> inTransaction_ = false;
  bool isSeeded_ = false;  ///< Then only DuckDB has the random values that the user expects.
  std::atomic<bool> aborted_ = false;
};

}  // namespace kiln
