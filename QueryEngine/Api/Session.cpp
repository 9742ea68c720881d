#include "kiln/Session.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <mutex>
#include <optional>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Bench/QueryBenchmark.h"
#include "QueryEngine/Device/ArrowDeviceInput.h"
#include "QueryEngine/Device/HostResources.h"
#include "QueryEngine/Engine/DeferredGpu.h"
#include "QueryEngine/Engine/DeviceGroup.h"
#include "QueryEngine/Engine/PlanCache.h"
#include "QueryEngine/Engine/RunningCalls.h"
#include "QueryEngine/Execution/Engine.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Sql/Frontend.h"
#include "QueryEngine/Sql/Output/WriteFiles.h"
#include "Shared/ForkGuard.h"
#include "Shared/Log.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"
#include "kiln/bench/Floor.h"

namespace kiln {
namespace {

using Clock = std::chrono::steady_clock;
using Lock = std::unique_lock<std::timed_mutex>;
using OwnTables = Frontend::LentTables;

/// The number that is all of `text` after `prefix`.
std::optional<int> numberAfter(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  int number = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data() + prefix.size(), end, number);
  return error == std::errc() && stop == end && number >= 0 ? std::optional(number) : std::nullopt;
}

/// With the CPU for "auto"; see `DeferredGpu`.
std::shared_ptr<ComputeDevice> openTarget(const std::string& target, const SessionOptions& options,
                                          const std::shared_ptr<ThreadPool>& pool) {
  noteFirstUse();
  return openDevice(findTarget(target == "auto" ? "cpu" : target, pool), pool,
                    options.memoryLimitBytes, {});
}

void warnOfCpu(const std::exception& cause) {
  logWarning(concat("Going on with the CPU: ", cause.what()));
}

DeferredGpu::Open gpuOfAuto(const SessionOptions& options, std::shared_ptr<ThreadPool> pool) {
  if (options.target != "auto") return {};
  return [&options, pool = std::move(pool)]() -> std::shared_ptr<ComputeDevice> {
    try {
      if (!whyUnavailable(TargetKind::Cuda)) return openTarget("gpu", options, pool);
    } catch (const std::exception& error) {
      warnOfCpu(error);
    }
    return nullptr;
  };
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

Result toResult(StatementResult rows) {
  return {.schema = std::move(rows.schema),
          .batches = std::move(rows.batches),
          .typeNames = std::move(rows.typeNames),
          .rowsChanged = rows.rowsChanged,
          .notice = std::move(rows.notice)};
}

Result toResult(ResultSet rows, const std::string& timeZone) {
  Result result{.schema = arrowSchema(rows.fields, timeZone),
                .batches = std::move(rows.batches),
                .gpu = rows.gpu,
                .native = true};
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

std::shared_ptr<ColumnSource> takeRows(Result& result) {
  if (result.gpu >= 0) throw InputError("The rows are on a GPU; run the query without onDevice");
  std::vector<Field> fields = arrowFields(*result.schema);
  for (size_t i = 0; i < std::min(fields.size(), result.typeNames.size()); ++i) {
    if (result.typeNames[i] == "TIME_NS") fields[i].type = Type::other("TIME_NS");
  }
  return std::make_shared<ArrowSource>(std::move(result.schema), std::move(result.batches),
                                       std::move(fields));
}

OwnTables sourcesOf(const std::map<std::string, SessionTable>& tables) {
  OwnTables sources;
  for (const auto& [name, rows] : tables) sources.emplace(name, rows.source());
  return sources;
}

/// Tells apart any two statements that differ in their text or their parameters.
std::string cacheKey(std::string_view sql, std::span<const SqlParameter> parameters) {
  std::string key(sql);
  for (const auto& [text, type, name] : parameters) {
    key += concat('\0', name.size(), ' ', name, type.size(), ' ', type,
                  text ? concat(text->size(), ' ', *text) : "-");
  }
  return parameters.empty() ? key : concat(key, ' ', sql.size());
}

/// Of the tables that a query reads, once it has loaded them.
uint64_t scannedRows(const Node& node, const QueryInput& input) {
  const auto* scan = node.as<Scan>();
  uint64_t rows = scan != nullptr ? input.tables[scan->table]->rows() : 0;
  for (const NodePtr& child : node.inputs) rows += scannedRows(*child, input);
  return rows;
}

uint64_t scannedRows(const QueryInput& input) {
  uint64_t rows = scannedRows(*input.plan.root, input);
  for (const NodePtr& node : input.plan.shared) rows += node ? scannedRows(*node, input) : 0;
  return rows;
}

std::string firstLineOf(const Error& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find('\n')));
}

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
    std::shared_ptr<const ReadyQuery> ready;
    double loadMs = 0;
    double compileMs = 0;
  };

  explicit State(SessionOptions sessionOptions)
      : options(std::move(sessionOptions)),
        threads(std::make_shared<ThreadPool>(options.threads)),
        group(DeviceGroup::open(options, threads)),
        device(group ? group->first() : openTarget(options.target, options, threads)),
        gpu(gpuOfAuto(options, threads)),
        frontend(options.database, threads->threads(), options.safeCsv) {
    // A limit is meant for one device, and so must not hold for another in the meantime.
    if (options.memoryLimitBytes != 0) moveToGpu(StopToken());
  }

  /// Settles what "auto" means now, and gives the device.
  std::shared_ptr<ComputeDevice> finalDevice(const StopToken& stop) {
    if (gpu.await(stop)) {
      const Lock lock = frontend.lock(stop);
      moveToGpu(stop);
    }
    return currentDevice();
  }

  // The callers of the next seven hold the frontend.

  void moveTo(std::shared_ptr<ComputeDevice> other) {
    plans.clear();
    lazyEngine.reset();
    const std::scoped_lock changing(deviceMutex);
    device = std::move(other);
  }

  void moveToGpu(const StopToken& stop) {
    if (auto opened = gpu.take(stop)) moveTo(std::move(opened));
  }

  Engine& engine() {
    if (!lazyEngine) lazyEngine = std::make_unique<Engine>(device);
    return *lazyEngine;
  }

  QueryInput inputFor(BoundQuery& bound, const StopToken& stop) {
    QueryInput input{.plan = std::move(bound.plan),
                     .tables = std::move(bound.tables),
                     .evaluator = &frontend.scratch(stop),
                     .timeZoneIsUtc = bound.timeZoneIsUtc};
    if (options.onLoadProgress || gpu.isPending()) {
      input.onLoad = [this](const LoadProgress& progress) {
        if (std::max(progress.rowsDone, progress.rowsTotal) >= DeferredGpu::kLargeRows) gpu.start();
        if (!options.onLoadProgress) return;
        options.onLoadProgress(progress.table, progress.rowsDone, progress.rowsTotal,
                               progress.finished);
      };
    }
    return input;
  }

  Prepared compile(BoundQuery& bound, Clock::time_point start, const StopToken& stop) {
    const double bindMs = std::chrono::duration<double, std::milli>(Clock::now() - start).count();
    QueryInput input = inputFor(bound, stop);
    double loadMs = 0;
    if (gpu.isPending()) {
      loadMs += loadColumns(input, *device, stop);
      if (gpu.isReady() || scannedRows(input) >= DeferredGpu::kLargeRows) moveToGpu(stop);
    }
    const auto query =
        group ? group->prepare(std::move(input), stop) : engine().prepare(std::move(input), stop);
    return {std::make_shared<ReadyQuery>(query, bound.timeZone, bound.notice,
                                         std::move(bound.isCurrent)),
            loadMs + query->loadMs(), bindMs + query->compileMs()};
  }

  /// Nothing if DuckDB is to run the whole statement. It then reports any error in its own way.
  std::optional<Result> runInnerQueryNatively(const Statement& statement,
                                              std::string& fallbackReason, const StopToken& stop) {
    const auto span = statement.innerQuery();
    if (!span) {
      if (statement.changesRows() && statement.mentions("select")) {
        fallbackReason = "Kiln does not support a query in this place of a write";
      }
      return std::nullopt;
    }
    Prepared prepared;
    ResultSet rows;
    try {
      const Clock::time_point start = Clock::now();
      const Statement query =
          statement.withText(statement.text().substr(span->begin, span->end - span->begin));
      frontend.bindAndLoad(query, true, stop, [&](BoundQuery& bound) {
        if (!computesNothing(bound.plan)) prepared = compile(bound, start, stop);
      });
      if (!prepared.ready) return std::nullopt;
      rows = runQuery(*prepared.ready->query, false, stop);
    } catch (const UnsupportedError& reason) {
      fallbackReason = firstLineOf(reason);
      return std::nullopt;
    } catch (const OutOfMemoryError& reason) {
      fallbackReason = firstLineOf(reason);
      return std::nullopt;
    }
    const auto source = std::make_shared<ArrowSource>(arrowSchema(rows.fields),
                                                      std::move(rows.batches), rows.fields);
    return described(toResult(frontend.runWithRows(statement, source, stop)), prepared,
                     rows.notice);
  }

  Result described(Result result, const Prepared& prepared, const std::string& whyOnCpu) {
    result.native = true;
    const std::string& notice = prepared.ready->notice;
    result.notice = concat(notice, notice.empty() || whyOnCpu.empty() ? "" : " ", whyOnCpu);
    result.device =
        whyOnCpu.empty() ? currentDevice()->name() : openTarget("cpu", options, threads)->name();
    result.loadMs = prepared.loadMs;
    result.compileMs = prepared.compileMs;
    return result;
  }

  Result runInDuckDb(const Statement& statement, Executor executor, const OwnTables& tables,
                     const StopToken& stop) {
    const Lock lock = frontend.lock(stop);
    if (!statement.onlyReads()) plans.clear();
    const Frontend::StatementTables registered(frontend, tables, stop);
    std::string reason;
    if (executor != Executor::DuckDb) {
      if (auto result = runInnerQueryNatively(statement, reason, stop)) return std::move(*result);
    }
    Result result = toResult(frontend.run(statement, stop));
    result.fallbackReason = std::move(reason);
    return result;
  }

  /// The frontend is held while columns load, so that no statement changes a table meanwhile.
  Prepared prepare(std::string_view key, const Statement& query, bool willFallBack,
                   const OwnTables& tables, const StopToken& stop) {
    const Lock lock = frontend.lock(stop);
    if (auto cached = tables.empty() ? plans.find(key) : nullptr) return {std::move(cached)};
    const Clock::time_point start = Clock::now();
    const Frontend::StatementTables registered(frontend, tables, stop);
    Prepared prepared;
    bool reusable = false;
    frontend.bindAndLoad(query, willFallBack, stop, [&](BoundQuery& bound) {
      prepared = compile(bound, start, stop);
      reusable = bound.reusable && tables.empty();
    });
    if (reusable) plans.insert(key, prepared.ready);
    return prepared;
  }

  ResultSet runQuery(const PreparedQuery& query, bool onDevice, const StopToken& stop) {
    const Stopwatch watch;
    ResultSet rows = query.run(stop, {.onDevice = onDevice});
    if (gpu.isPending()) gpu.noteCpuTime(watch.elapsedMs());
    return rows;
  }

  Result run(const Prepared& prepared, bool onDevice, const StopToken& stop) {
    ResultSet rows = runQuery(*prepared.ready->query, onDevice, stop);
    const std::string whyOnCpu = std::move(rows.notice);
    return described(toResult(std::move(rows), prepared.ready->timeZone), prepared, whyOnCpu);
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

  Prepared prepareAside(const CallPtr& call, std::string key, Statement query, bool willFallBack,
                        const OwnTables& tables) {
    return runAside<Prepared>(
        call, true,
        [=, this, key = std::move(key), query = std::move(query)](const StopToken& stop) {
          return prepare(key, query, willFallBack, tables, stop);
        });
  }

  Result execute(const CallPtr& call, std::string_view sql, const QueryOptions& how) {
    const Executor executor = how.executor;
    const OwnTables tables = sourcesOf(how.tables);
    const std::string key = cacheKey(sql, how.parameters);
    std::optional<Statement> statement;
    const auto parse = [&] { return Statement(sql).withParameters(how.parameters); };
    try {
      if (executor != Executor::DuckDb && tables.empty()) {
        if (auto cached = plans.find(key))
          return run({std::move(cached)}, how.onDevice, call->stop);
      }
      statement = parse();
      if (statement->empty()) return {};
      if (executor == Executor::DuckDb || !statement->isQuery()) {
        return executeInDuckDb(call, *statement, executor, tables);
      }
      return run(prepareAside(call, key, *statement, executor == Executor::Auto, tables),
                 how.onDevice, call->stop);
    } catch (const UnsupportedError& reason) {
      if (executor != Executor::Auto) throw;
      Result result =
          executeInDuckDb(call, statement ? *statement : parse(), Executor::DuckDb, tables);
      result.fallbackReason = firstLineOf(reason);
      return result;
    }
  }

  std::string explain(const Statement& query, ExplainStage stage, int capability,
                      const OwnTables& tables, const StopToken& stop) {
    const Lock lock = frontend.lock(stop);
    const Frontend::StatementTables registered(frontend, tables, stop);
    std::string text;
    frontend.bindAndLoad(query, false, stop, [&](BoundQuery& bound) {
      text = group && stage == ExplainStage::Plan
                 ? group->explain(inputFor(bound, stop), stop)
                 : engine().explain(inputFor(bound, stop), stage, capability, stop);
    });
    return text;
  }

  Scratch& scratch(const StopToken& stop) {
    const Lock lock = frontend.lock(stop);
    return frontend.scratch(stop);
  }

  std::shared_ptr<ComputeDevice> currentDevice() {
    const std::scoped_lock lock(deviceMutex);
    return device;
  }

  /// `execute`, and once more on the CPU if `auto` had chosen a GPU that is now broken.
  Result executeOnAnyDevice(const CallPtr& call, std::string_view sql, const QueryOptions& how) {
    if (gpu.isPending()) {
      gpu.startIfEarned();
      if (gpu.isReady() || how.onDevice) finalDevice(call->stop);
    }
    std::shared_ptr<ComputeDevice> used = currentDevice();
    try {
      return execute(call, sql, how);
    } catch (const std::bad_alloc&) {
      throw OutOfMemoryError("Out of memory on the host");
    } catch (const DeviceError& error) {
      if (used->kind() == TargetKind::Cpu) used = currentDevice();  // The call moved to the GPU.
      if (options.target != "auto" || !isBroken(*used)) throw;
      const Lock lock = frontend.lock(call->stop);
      if (device == used) {
        warnOfCpu(error);
        moveTo(openTarget("cpu", options, threads));
      }
    }
    return execute(call, sql, how);
  }

  SessionOptions options;
  std::shared_ptr<ThreadPool> threads;
  std::unique_ptr<DeviceGroup> group;  ///< If there are several, of which `device` is the first.
  std::mutex deviceMutex;
  std::shared_ptr<ComputeDevice> device;  ///< Changed only by who holds both mutexes.
  DeferredGpu gpu;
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

std::string Session::deviceName() const {
  if (state_->group) return state_->group->name();
  return state_->finalDevice(state_->calls.begin(0)->stop)->name();
}

uint64_t Session::peakMemoryBytes() const {
  return state_->group ? state_->group->peakMemoryBytes()
                       : state_->currentDevice()->memoryUse().peak;
}

void Session::registerFile(std::string_view table, std::string_view path) {
  const CallPtr call = state_->calls.begin(0);
  const Lock lock = state_->frontend.lock(call->stop);
  state_->plans.clear();
  state_->frontend.registerFile(std::string(table), std::string(path), call->stop);
}

void Session::registerTable(std::string_view table, const SessionTable& rows) {
  const CallPtr call = state_->calls.begin(0);
  const Lock lock = state_->frontend.lock(call->stop);
  state_->plans.clear();
  state_->frontend.registerTable(std::string(table), rows.source(), call->stop);
}

void Session::unregister(std::string_view table) {
  const CallPtr call = state_->calls.begin(0);
  const Lock lock = state_->frontend.lock(call->stop);
  state_->plans.clear();
  if (!state_->frontend.unregister(std::string(table))) {
    throw InputError(concat("Nothing is registered as ", quoteName(table)));
  }
}

Result Session::execute(std::string_view statement, const QueryOptions& options) {
  const CallPtr call = state_->calls.begin(options.timeoutSeconds, options.stop);
  const bool wasInTransaction = state_->frontend.inTransaction();
  try {
    return state_->executeOnAnyDevice(call, statement, options);
  } catch (const Error& error) {
    // As in DuckDB, a query that is wrong leaves its transaction, and one that fails aborts it.
    const bool failed = dynamic_cast<const InputError*>(&error) == nullptr &&
                        dynamic_cast<const UnsupportedError*>(&error) == nullptr;
    if (failed && wasInTransaction) state_->frontend.failTransaction();
    throw;
  }
}

std::string Session::explain(std::string_view query, const ExplainOptions& options) {
  const CallPtr call = state_->calls.begin(options.timeoutSeconds, options.stop);
  const int capability = computeCapability(options.arch);
  if (options.analyze && (options.emit != ExplainOptions::Emit::Plan || capability != 0)) {
    throw InputError(
        "Analyzing runs the query, so it goes with neither IR, PTX nor an architecture");
  }
  Statement statement = Statement(query).withParameters(options.parameters);
  if (const auto span = statement.innerQuery()) {
    statement = statement.withText(statement.text().substr(span->begin, span->end - span->begin));
  }
  if (!statement.isQuery()) throw InputError("Only a query can be explained");
  if (capability == 0) state_->finalDevice(call->stop);
  if (options.analyze) {
    return state_
        ->prepareAside(call, cacheKey(statement.text(), options.parameters), statement, false,
                       sourcesOf(options.tables))
        .ready->query->analyze(call->stop);
  }
  return runAside<std::string>(
      call, true,
      [state = state_.get(), statement, capability, tables = sourcesOf(options.tables),
       stage = stageOf(options.emit)](const StopToken& stop) {
        return state->explain(statement, stage, capability, tables, stop);
      });
}

bench::Report Session::benchmark(std::string_view query, const bench::TimingOptions& options) {
  const Statement statement(query);
  if (!statement.isQuery()) throw InputError("Only a query has pipelines to time");
  const CallPtr call = state_->calls.begin(0);
  const auto device = state_->finalDevice(call->stop);
  const auto prepared = state_->prepareAside(call, statement.text(), statement, false, {});
  return measurePipelines(*prepared.ready->query, *device, state_->calls, options);
}

bench::QueryTraffic Session::traffic(std::string_view query) {
  const Statement statement(query);
  if (!statement.isQuery()) throw InputError("Only a query has pipelines to count");
  const CallPtr call = state_->calls.begin(0);
  state_->finalDevice(call->stop);
  return runAside<bench::QueryTraffic>(
      call, true, [state = state_.get(), statement](const StopToken& stop) {
        const Lock lock = state->frontend.lock(stop);
        const auto traffic = std::make_shared<bench::QueryTraffic>();
        state->frontend.bindAndLoad(statement, false, stop, [&](BoundQuery& bound) {
          QueryInput input = state->inputFor(bound, stop);
          input.traffic = traffic;
          state->engine().prepare(std::move(input), stop)->run(stop);
        });
        return *traffic;
      });
}

void Session::interrupt() { state_->calls.interrupt(); }

Result Session::toText(Result result) {
  if (!result.schema) return result;
  const CallPtr call = state_->calls.begin(0);
  ArrowRows text = state_->scratch(call->stop).toText(takeRows(result), call->stop);
  result.schema = std::move(text.schema);
  result.batches = std::move(text.batches);
  return result;
}

void Session::write(Result result, std::string_view path) {
  if (!result.schema) throw InputError(concat("There are no rows to write to ", path));
  const CallPtr call = state_->calls.begin(0);
  const StopToken& stop = call->stop;
  const std::shared_ptr<ColumnSource> rows = takeRows(result);
  const auto connection = state_->scratch(stop).lending(rows);
  writeQuery(selectLent("", rows->schema()), std::string(path),
             {[&](const std::string& sql) { return connection->query(sql, stop); },
              [&](const std::string& sql) { return connection->queryText(sql, stop); },
              state_->options.safeCsv});
}

}  // namespace kiln
