#include "kiln/Session.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <mutex>
#include <optional>

#include "QueryEngine/Api/Parameters.h"
#include "QueryEngine/Api/PlanCache.h"
#include "QueryEngine/Api/QueryBenchmark.h"
#include "QueryEngine/Api/RunningCalls.h"
#include "QueryEngine/Device/ArrowDeviceInput.h"
#include "QueryEngine/Device/HostResources.h"
#include "QueryEngine/Execution/Engine.h"
#include "QueryEngine/Sql/ArrowStream.h"
#include "QueryEngine/Sql/Frontend.h"
#include "QueryEngine/Storage/ArrowSource.h"
#include "Shared/ArrowExport.h"
#include "Shared/ForkGuard.h"
#include "Shared/Log.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::timed_mutex>;
using OwnTables = std::map<std::string, SessionTable>;

/// The number that is all of `text` after `prefix`.
std::optional<int> numberAfter(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + prefix.size(), end, number);
  return error == std::errc() && stop == end && number >= 0 ? std::optional(number) : std::nullopt;
}

std::shared_ptr<ComputeDevice> openTarget(const SessionOptions& options) {
  noteFirstUse();
  const auto pool = std::make_shared<ThreadPool>(options.threads);
  return openDevice(findTarget(options.target, pool), pool, options.memoryLimitBytes, {});
}

std::shared_ptr<ComputeDevice> openCpuInstead(const SessionOptions& options, const Error& cause) {
  logWarning(concat("Going on with the CPU: ", cause.what()));
  return openTarget(
      {.target = "cpu", .threads = options.threads, .memoryLimitBytes = options.memoryLimitBytes});
}

std::shared_ptr<ComputeDevice> openWorkingTarget(const SessionOptions& options) {
  try {
    return openTarget(options);
  } catch (const DeviceError& error) {
    if (options.target != "auto") throw;
    return openCpuInstead(options, error);
  }
}

/// After a kernel's fault, or the loss of the GPU, every call of the driver fails.
bool isBroken(ComputeDevice& device) {
  try {
    const StopToken never;
    device.makeQueue(never)->readControl();
    return false;
  } catch (const DeviceError&) {
    return true;
  }
}

int computeCapability(const std::string& arch) {
  if (arch.empty()) return 0;
  const int number = numberAfter("sm_", arch).value_or(0);
  if (number == 0) throw InputError(concat("Unknown architecture '", arch, "': write it as sm_90"));
  return number;
}

ExplainStage stageOf(ExplainOptions::Emit emit) {
  if (emit == ExplainOptions::Emit::Plan) return ExplainStage::Plan;
  return emit == ExplainOptions::Emit::Ir ? ExplainStage::Ir : ExplainStage::Ptx;
}

Result toResult(ArrowRows rows) {
  Result result{.schema = std::move(rows.schema),
                .batches = std::move(rows.batches),
                .rowsChanged = rows.rowsChanged};
  for (int64_t i = 0; result.schema && i < result.schema->n_children; ++i) {
    const ArrowArray* values = result.batches.empty() ? nullptr : result.batches[0]->children[i];
    result.typeNames.push_back(sqlTypeName(*result.schema->children[i], values));
  }
  return result;
}

Result toResult(ResultSet rows) {
  Result result{.schema = arrowSchema(rows.fields),
                .batches = std::move(rows.batches),
                .gpu = rows.gpu,
                .native = true,
                .notice = std::move(rows.notice)};
  result.typeNames.reserve(rows.fields.size());
  for (const Field& field : rows.fields) result.typeNames.push_back(field.type.name());
  return result;
}

/// Whether the plan only hands over stored or constant rows.
bool computesNothing(const Plan& plan) {
  const Node* node = plan.root.get();
  if (node->as<Compute>() != nullptr && node->inputs[0]->as<Values>() != nullptr) return true;
  return node->as<Scan>() != nullptr || node->as<Values>() != nullptr;
}

void requireOnHost(const Result& result) {
  if (result.gpu >= 0) throw InputError("The rows are on a GPU; run the query without onDevice");
}

std::string firstLineOf(const Error& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find('\n')));
}

/// Registers the tables of one statement while it lives.
class StatementTables {
 public:
  StatementTables(Frontend& frontend, const OwnTables& tables, const StopToken& stop)
      : StatementTables(frontend.arrowTables()) {  // So that a failure below runs the destructor.
    for (const auto& [name, rows] : tables) {
      registry_.add(name, rows.source(), stop);
      names_.push_back(name);
    }
  }
  StatementTables(const StatementTables&) = delete;
  StatementTables& operator=(const StatementTables&) = delete;
  ~StatementTables() {
    for (const std::string& name : names_) registry_.remove(name);
  }

 private:
  explicit StatementTables(ArrowTables& registry) : registry_(registry) {}

  ArrowTables& registry_;
  std::vector<std::string> names_;
};

}  // namespace

SessionTable::SessionTable(Owned<ArrowArrayStream> rows) {
  if (!rows) throw InputError("The Arrow stream is already released");
  source_ = ArrowSource::fromStream(std::move(rows));
}

SessionTable::SessionTable(Owned<ArrowDeviceArrayStream> rows)
    : SessionTable(hostStream(std::move(rows))) {}

SessionTable::SessionTable(Owned<ArrowSchema> schema, const ArrowDeviceArray& rows) {
  if (!schema) throw InputError("The Arrow schema is already released");
  std::vector<Owned<ArrowArray>> batches;
  batches.push_back(copyToHost(*schema, rows));
  source_ = std::make_shared<ArrowSource>(std::move(schema), std::move(batches));
}

struct Session::State {
  struct Prepared {
    std::shared_ptr<const PreparedQuery> query;
    double loadMs = 0;
    double compileMs = 0;
  };

  explicit State(SessionOptions sessionOptions)
      : options(std::move(sessionOptions)),
        device(openWorkingTarget(options)),
        frontend(options.database, device->threadPool().threads()) {}

  /// Waits for the frontend in a way that a stop ends.
  Lock lockFrontend(const StopToken& stop) {
    Lock lock(frontendMutex, std::defer_lock);
    // The system clock, since ThreadSanitizer does not know the lock that waits by the steady one.
    while (!lock.try_lock_until(std::chrono::system_clock::now() + std::chrono::milliseconds(2))) {
      stop.check();
    }
    return lock;
  }

  // The callers of the next five hold the frontend.

  Engine& engine() {
    if (!lazyEngine) lazyEngine = std::make_unique<Engine>(device);
    return *lazyEngine;
  }

  BoundQuery bind(const Statement& query, const StopToken& stop) {
    if (frontend.dropChangedFiles()) plans.clear();
    return frontend.bind(query, stop);
  }

  QueryInput inputFor(BoundQuery& bound, const StopToken& stop) {
    QueryInput input{.plan = std::move(bound.plan),
                     .tables = std::move(bound.tables),
                     .evaluator = &frontend.scratch(stop),
                     .timeZoneIsUtc = bound.timeZoneIsUtc};
    if (options.onLoadProgress) {
      input.onLoad = [this](const LoadProgress& progress) {
        options.onLoadProgress(progress.table, progress.rowsDone, progress.rowsTotal,
                               progress.finished);
      };
    }
    return input;
  }

  Prepared compile(BoundQuery& bound, Clock::time_point start, const StopToken& stop) {
    const double bindMs = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
    const auto query = engine().prepare(inputFor(bound, stop), stop);
    return {query, bound.loadMs + query->loadMs(), bindMs - bound.loadMs + query->compileMs()};
  }

  /// Nothing if DuckDB is to run the whole statement. It then reports any error in its own way.
  std::optional<Result> runInnerQueryNatively(const Statement& statement,
                                              std::string& fallbackReason, const StopToken& stop) {
    const auto span = statement.innerQuery();
    if (!span) return std::nullopt;
    Prepared prepared;
    ResultSet rows;
    try {
      const Clock::time_point start = Clock::now();
      const Statement query(statement.text().substr(span->begin, span->end - span->begin));
      BoundQuery bound = bind(query, stop);
      if (computesNothing(bound.plan)) return std::nullopt;
      prepared = compile(bound, start, stop);
      rows = prepared.query->run(stop);
    } catch (const Error& error) {
      stop.check();
      fallbackReason = firstLineOf(error);
      return std::nullopt;
    }
    Result result = toResult(frontend.runWithRows(
        statement, rows.fields, {arrowSchema(rows.fields), std::move(rows.batches)}, stop));
    result.native = true;
    result.notice = std::move(rows.notice);
    result.loadMs = prepared.loadMs;
    result.compileMs = prepared.compileMs;
    return result;
  }

  Result runInDuckDb(const Statement& statement, Executor executor, const OwnTables& tables,
                     const StopToken& stop) {
    const Lock lock = lockFrontend(stop);
    if (!statement.onlyReads()) plans.clear();
    try {
      const StatementTables registered(frontend, tables, stop);
      std::string reason;
      if (executor != Executor::DuckDb) {
        if (auto result = runInnerQueryNatively(statement, reason, stop)) return std::move(*result);
      }
      Result result = toResult(frontend.run(statement, stop));
      if (executor == Executor::Auto) result.fallbackReason = std::move(reason);
      return result;
    } catch (const Error&) {
      if (frontend.inTransaction()) plans.clear();  // Now every query must fail.
      throw;
    }
  }

  /// The frontend is held while columns load, so that no statement changes a table meanwhile.
  Prepared prepare(std::string_view sql, const Statement& query, const OwnTables& tables,
                   const StopToken& stop) {
    const Lock lock = lockFrontend(stop);
    if (auto cached = tables.empty() ? plans.find(sql) : nullptr) return {std::move(cached)};
    const Clock::time_point start = Clock::now();
    const StatementTables registered(frontend, tables, stop);
    BoundQuery bound = bind(query, stop);
    Prepared prepared = compile(bound, start, stop);
    if (bound.reusable && tables.empty()) plans.insert(sql, prepared.query, std::move(bound.files));
    return prepared;
  }

  static Result run(const Prepared& prepared, bool onDevice, const StopToken& stop) {
    Result result = toResult(prepared.query->run(stop, {.onDevice = onDevice}));
    result.loadMs = prepared.loadMs;
    result.compileMs = prepared.compileMs;
    return result;
  }

  Result executeInDuckDb(const CallPtr& call, Statement statement, Executor executor,
                         const OwnTables& tables) {
    // A change might still be made after its call had been abandoned.
    const bool mayAbandon = statement.onlyReads();
    return runAside<Result>(
        call, mayAbandon,
        [this, executor, tables, statement = std::move(statement)](const StopToken& stop) {
          return runInDuckDb(statement, executor, tables, stop);
        });
  }

  Prepared prepareAside(const CallPtr& call, std::string sql, Statement query,
                        const OwnTables& tables) {
    return runAside<Prepared>(
        call, true,
        [this, tables, sql = std::move(sql), query = std::move(query)](const StopToken& stop) {
          return prepare(sql, query, tables, stop);
        });
  }

  Result execute(const CallPtr& call, std::string_view sql, const QueryOptions& how) {
    const Executor executor = how.executor;
    try {
      if (executor != Executor::DuckDb && how.tables.empty()) {
        if (auto cached = plans.find(sql))
          return run({std::move(cached)}, how.onDevice, call->stop);
      }
      Statement statement(sql);
      if (statement.empty()) return {};
      if (statement.verb() != "prepare") requireNoParameters(statement.tokens());
      if (executor == Executor::DuckDb || !statement.isQuery()) {
        return executeInDuckDb(call, std::move(statement), executor, how.tables);
      }
      return run(prepareAside(call, std::string(sql), std::move(statement), how.tables),
                 how.onDevice, call->stop);
    } catch (const UnsupportedError& reason) {
      if (executor != Executor::Auto) throw;
      Result result = executeInDuckDb(call, Statement(sql), Executor::DuckDb, how.tables);
      result.fallbackReason = firstLineOf(reason);
      return result;
    }
  }

  std::string explain(const Statement& query, ExplainStage stage, int capability,
                      const OwnTables& tables, const StopToken& stop) {
    const Lock lock = lockFrontend(stop);
    const StatementTables registered(frontend, tables, stop);
    BoundQuery bound = bind(query, stop);
    return engine().explain(inputFor(bound, stop), stage, capability, stop);
  }

  Scratch& scratch(const StopToken& stop) {
    const Lock lock = lockFrontend(stop);
    return frontend.scratch(stop);
  }

  std::shared_ptr<ComputeDevice> currentDevice() {
    const std::scoped_lock lock(deviceMutex);
    return device;
  }

  /// `execute`, and once more on the CPU if `auto` had chosen a GPU that is now broken.
  Result executeOnAnyDevice(const CallPtr& call, std::string_view sql, const QueryOptions& how) {
    const std::shared_ptr<ComputeDevice> used = currentDevice();
    try {
      return execute(call, sql, how);
    } catch (const std::bad_alloc&) {
      throw OutOfMemoryError("Out of memory on the host");
    } catch (const DeviceError& error) {
      if (options.target != "auto" || !isBroken(*used)) throw;
      const Lock lock = lockFrontend(call->stop);
      if (device == used) {
        plans.clear();
        lazyEngine.reset();
        const std::scoped_lock changing(deviceMutex);
        device = openCpuInstead(options, error);
      }
    }
    return execute(call, sql, how);
  }

  SessionOptions options;
  std::mutex deviceMutex;
  std::shared_ptr<ComputeDevice> device;  ///< Changed only by who holds both mutexes.
  std::timed_mutex frontendMutex;
  Frontend frontend;
  std::unique_ptr<Engine> lazyEngine;
  PlanCache plans;     ///< Filled and cleared only by whoever holds the frontend.
  RunningCalls calls;  ///< Last, so that abandoned work ends before anything it uses goes.
};

Session::Session(SessionOptions options) : state_(std::make_unique<State>(std::move(options))) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;

Session::~Session() {
  if (isForkedChild()) std::ignore = state_.release();
}

std::string Session::deviceName() const { return state_->currentDevice()->name(); }

uint64_t Session::peakMemoryBytes() const { return state_->currentDevice()->memoryUse().peak; }

void Session::registerFile(std::string_view table, std::string_view path) {
  const CallPtr call = state_->calls.begin(0);
  const Lock lock = state_->lockFrontend(call->stop);
  state_->plans.clear();
  state_->frontend.registerFile(std::string(table), std::string(path), call->stop);
}

void Session::registerTable(std::string_view table, const SessionTable& rows) {
  const CallPtr call = state_->calls.begin(0);
  const Lock lock = state_->lockFrontend(call->stop);
  state_->plans.clear();
  state_->frontend.registerTable(std::string(table), rows.source(), call->stop);
}

void Session::unregister(std::string_view table) {
  const CallPtr call = state_->calls.begin(0);
  const Lock lock = state_->lockFrontend(call->stop);
  state_->plans.clear();
  if (!state_->frontend.unregister(std::string(table), call->stop)) {
    throw InputError(concat("Nothing is registered as ", quoteName(table)));
  }
}

Result Session::execute(std::string_view statement, const QueryOptions& options) {
  const CallPtr call = state_->calls.begin(options.timeoutSeconds, options.stop);
  if (options.parameters.empty()) return state_->executeOnAnyDevice(call, statement, options);
  return state_->executeOnAnyDevice(call, withParameters(statement, options.parameters), options);
}

std::string Session::explain(std::string_view query, const ExplainOptions& options) {
  const CallPtr call = state_->calls.begin(options.timeoutSeconds, options.stop);
  const int capability = computeCapability(options.arch);
  if (options.analyze && (options.emit != ExplainOptions::Emit::Plan || capability != 0)) {
    throw InputError(
        "Analyzing runs the query, so it goes with neither IR, PTX nor an architecture");
  }
  Statement statement(withParameters(query, options.parameters));
  if (const auto span = statement.innerQuery()) {
    statement = Statement(statement.text().substr(span->begin, span->end - span->begin));
  }
  if (!statement.isQuery()) throw InputError("Only a query can be explained");
  if (options.analyze) {
    return state_->prepareAside(call, statement.text(), statement, options.tables)
        .query->analyze(call->stop);
  }
  return runAside<std::string>(
      call, true,
      [state = state_.get(), statement, capability, tables = options.tables,
       stage = stageOf(options.emit)](const StopToken& stop) {
        return state->explain(statement, stage, capability, tables, stop);
      });
}

bench::Report Session::benchmark(std::string_view query, const bench::TimingOptions& options) {
  const Statement statement(query);
  if (!statement.isQuery()) throw InputError("Only a query has pipelines to time");
  const auto prepared =
      state_->prepareAside(state_->calls.begin(0), statement.text(), statement, {});
  return measurePipelines(*prepared.query, *state_->device, state_->calls, options);
}

void Session::interrupt() { state_->calls.interrupt(); }

Result Session::toText(Result result) {
  if (!result.schema) return result;
  requireOnHost(result);
  const CallPtr call = state_->calls.begin(0);
  ArrowRows text = state_->scratch(call->stop)
                       .toText({std::move(result.schema), std::move(result.batches)}, call->stop);
  result.schema = std::move(text.schema);
  result.batches = std::move(text.batches);
  return result;
}

void Session::write(Result result, std::string_view path) {
  if (!result.schema) throw InputError(concat("There are no rows to write to ", path));
  requireOnHost(result);
  const CallPtr call = state_->calls.begin(0);
  state_->scratch(call->stop)
      .write({std::move(result.schema), std::move(result.batches)}, std::string(path), call->stop);
}

}  // namespace kiln
