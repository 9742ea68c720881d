#pragma once

#include "QueryEngine/Device/Admission.h"
#include "QueryEngine/Engine/Engine.h"
#include "QueryEngine/Sql/Frontend.h"
#include "QueryEngine/Sql/Lookahead.h"
#include "QueryEngine/Sql/MemoryShare.h"
#include "QueryEngine/Sql/ProgressMeter.h"
#include "Shared/Stopwatch.h"
#include "kiln/Session.h"

namespace kiln {

enum class Language : uint8_t { Sql, Substrait };

/// Sends each statement of a session to Kiln's engine, to DuckDB, or in parts to both. Thread-safe.
class Router : public std::enable_shared_from_this<Router> {
 public:
  Router(std::shared_ptr<Engine> engine, SessionOptions options)
      : Router(std::move(engine), std::move(options), nullptr) {}
  /// Another connection to the database and engine of `first`.
  explicit Router(const Router* first) : Router(first->engine_, first->options_, first) {}
  /// Waits for work that was abandoned.
  ~Router();

  /// The front end, for one thread, with the tables of one statement.
  class Locked {
   public:
    Frontend* operator->() const { return &frontend_; }

   private:
    friend class Router;
    Locked(Frontend& frontend, const Frontend::LentTables& tables, const StopToken& stop,
           const Statement* toRun = nullptr)
        : frontend_(frontend), turn_(frontend, toRun, stop), tables_(frontend, tables, stop) {}

    Frontend& frontend_;
    Frontend::Turn turn_;
    Frontend::StatementTables tables_;
  };
  Locked lock(const StopToken& stop, const Frontend::LentTables& tables = {},
              const Statement* toRun = nullptr);
  /// The same, for a change that outdates the session's queries.
  Locked lockToChange(const StopToken& stop);

  /// Set to the user's time zone.
  Scratch& scratch(const StopToken& stop);

  Engine& engine() const { return *engine_; }
  Lookahead& lookahead() { return lookahead_; }
  const SessionOptions& options() const { return options_; }
  CallPtr begin(double timeoutSeconds = 0, const std::stop_token& stop = {}) {
    return engine_->calls().begin(this, timeoutSeconds, stop);
  }

  StatementProgress progress() const;

  /// @param taker  `Whole`, or `Reader` if a query may return with its first rows.
  Result execute(std::string_view sql, const QueryOptions& how, Taker taker,
                 Language language = Language::Sql);

  /// `query`, with the values of each PIVOT found and spelled out.
  Statement withPivotValues(const CallPtr& call, const Statement& query, QueryOptions how);

  /// Compiles a query for the device that "auto" settles on, without running it.
  /// @throws UnsupportedError  Like the next, if it would fall back.
  ReadyQuery compileOnly(const CallPtr& call, Statement query,
                         const std::map<std::string, SessionTable>& tables, Executor executor,
                         const std::shared_ptr<bench::QueryTraffic>& traffic = {});
  std::string explain(const CallPtr& call, const Statement& query, const ExplainOptions& options,
                      Executor executor);

 private:
  Router(std::shared_ptr<Engine> engine, SessionOptions options, const Router* first);

  struct Prepared {
    ReadyQueryPtr ready;
    double loadMs = 0;
    double compileMs = 0;
    std::optional<ResultSet> rows;  ///< If it has begun to run, in waves.
    std::optional<Result> done;     ///< If it had to run under the lock.
  };

  static Frontend::LentTables sourcesOf(const std::map<std::string, SessionTable>& tables);
  static std::string reasonOf(const Error& error);
  QueryInput inputFor(const Locked& frontend, BoundQuery& bound, const StopToken& stop);
  /// A query that needs the front end at most to load.
  struct Bound {
    QueryInput input;
    UsedFields used;
    ReadyQuery ready;  ///< It has its devices once it is loaded.
    Taker taker = Taker::Whole;
    std::optional<ResultSet> rows;  ///< In place of a load, if it reads a table in waves.
    bool loadsUnderLock = true;
    bool runsUnderLock = false;
    double bindMs = 0;
    uint64_t generation = 0;
  };

  Bound take(const Locked& frontend, BoundQuery& query, const Stopwatch& sinceBinding, Taker taker,
             bool letsOthersRun, const StopToken& stop);
  /// Whether its columns might push out those of the queries before it.
  bool crowdsOthers(const Bound& bound) const;
  void load(Bound& bound, const StopToken& stop);
  /// Gives nothing for a write's query that is not worth running apart.
  /// @param write  The statement that holds the query, if any.
  std::optional<Bound> bind(const Locked& frontend, const Statement& query, Executor executor,
                            Taker taker, const Statement* write, const StopToken& stop);
  /// @param key  Under which to keep it, unless empty.
  Prepared compile(Bound bound, const std::string& key, const StopToken& stop);
  /// Leaves nothing to compute for the reader of the result.
  Result runToEnd(const CallPtr& call, Bound bound);
  Prepared prepare(const CallPtr& call, const std::string& key, const Statement& query,
                   Executor executor, Taker taker, const Frontend::LentTables& tables,
                   const StopToken& stop, FunctionRef<void()> onBound);
  void prepareAhead(const std::string& sql, const StopToken& stop, FunctionRef<void()> onBound);
  Result run(const CallPtr& call, Prepared prepared, Taker taker);
  Result write(const CallPtr& call, const Locked& frontend, const Statement& statement,
               Executor executor);
  Result runInDuckDb(const CallPtr& call, Statement statement, Executor executor, bool streams,
                     Frontend::LentTables tables);
  /// Binds a query on a side thread, and there hands its plan and tables to `use`.
  std::string withPlan(const CallPtr& call, Statement query,
                       const std::map<std::string, SessionTable>& tables, Executor executor,
                       std::function<std::string(QueryInput, const StopToken&)> use);
  /// Answers SQL's EXPLAIN with Kiln's plan if Kiln would run the query, and else with DuckDB's.
  Result runExplain(const CallPtr& call, const Statement& statement, const QueryOptions& how);
  Result route(const CallPtr& call, std::string_view sql, const QueryOptions& how, Taker taker,
               Language language = Language::Sql);

  const std::shared_ptr<Engine> engine_;
  const SessionOptions options_;
  Frontend frontend_;
  const std::shared_ptr<MemoryShare> memory_;
  PlanCache plans_;
  std::atomic<int> waitingForLock_ = 0;
  Admission loadsAhead_{3};  ///< Some keep the bus busy while others begin or finish.
  std::mutex showingProgress_;
  ProgressMeter meter_;
  Lookahead lookahead_;
};

}  // namespace kiln
