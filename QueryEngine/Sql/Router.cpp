#include "QueryEngine/Sql/Router.h"

#include <boost/scope/scope_exit.hpp>
#include <thread>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Arrow/ArrowView.h"
#include "QueryEngine/Device/MemoryBudget.h"
#include "QueryEngine/Sql/Pivots.h"
#include "QueryEngine/Sql/StreamedRows.h"
#include "QueryEngine/Sql/SubstraitQuery.h"
#include "Shared/Forced.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr size_t kCachedQueries = 256;

Result toResult(StatementResult rows) {
  return {.schema = std::move(rows.schema),
          .batches = std::move(rows.batches),
          .typeNames = std::move(rows.typeNames),
          .rowsChanged = rows.rowsChanged,
          .notice = std::move(rows.notice)};
}

/// Whether the plan only hands over stored or constant rows.
bool computesNothing(const Plan& plan) {
  const Node* node = plan.root.get();
  if (node->as<Compute>() != nullptr && node->inputs[0]->as<Values>() != nullptr) return true;
  return node->as<Scan>() != nullptr || node->as<Values>() != nullptr;
}

/// Tells apart any two statements that differ in their text or their parameters.
std::string cacheKey(std::string_view sql, std::span<const SqlParameter> parameters) {
  std::string key = concat(sql.size(), ' ', sql);
  for (const auto& [text, type, name] : parameters) {
    key += concat(name.size(), ' ', name, type.size(), ' ', type,
                  text ? concat(text->size(), ' ', *text) : "-");
  }
  return key;
}

bool setsMemoryLimit(const Statement& statement) {
  const std::string& verb = statement.verb();
  return (verb == "set" || verb == "reset" || verb == "pragma") &&
         !statement.mentions("variable") &&
         (statement.names("memory_limit") || statement.names("max_memory"));
}

}  // namespace

Router::Router(std::shared_ptr<Engine> engine, SessionOptions options, const Router* first)
    : engine_(std::move(engine)),
      options_(std::move(options)),
      frontend_(first != nullptr
                    ? Frontend(first->frontend_, {engine_, &engine_->registry()})
                    : Frontend(options_.database, engine_->threads().threads(), options_.safeCsv,
                               {engine_, &engine_->registry()}, options_.settings)),
      memory_(first != nullptr ? first->memory_
                               : std::make_shared<MemoryShare>(engine_, frontend_.database(),
                                                               frontend_.scratchAsItIs())),
      plans_(engine_->registry(), kCachedQueries),
      lookahead_(
          std::bind_front(&Router::prepareAhead, this), [this] { return begin(); },
          engine_->threads().threads() / 2) {
  if (options_.tracksProgress) frontend_.connection().trackProgress();
  const auto isSet = [this](const char* name) { return options_.settings.contains(name); };
  if (first == nullptr && (isSet("memory_limit") || isSet("max_memory")) &&
      engine_->optionalHostLimit() == 0) {
    memory_->followSetting(false, frontend_.scratchAsItIs());
  }
}

Router::~Router() {
  lookahead_.expect({});
  engine_->calls().awaitAll(this);
}

Router::Locked Router::lock(const StopToken& stop, const Frontend::LentTables& tables,
                            const Statement* toRun) {
  ++waitingForLock_;
  const boost::scope::scope_exit served([this] { --waitingForLock_; });
  return {frontend_, tables, stop, toRun};
}

Router::Locked Router::lockToChange(const StopToken& stop) {
  plans_.clear();
  return lock(stop);
}

Scratch& Router::scratch(const StopToken& stop) {
  return frontend_.isStreaming() ? frontend_.scratchAsItIs() : lock(stop)->scratch(stop);
}

Frontend::LentTables Router::sourcesOf(const std::map<std::string, SessionTable>& tables) {
  Frontend::LentTables sources;
  for (const auto& [name, rows] : tables) sources.emplace(name, rows.source());
  return sources;
}

std::string Router::reasonOf(const Error& error) {
  const std::string_view text = error.what();
  return std::string(text.substr(0, text.find('\n')));
}

StatementProgress Router::progress() const {
  return engine_->calls().hasAny(this) ? meter_.read(frontend_.connection()) : StatementProgress();
}

QueryInput Router::inputFor(const Locked& frontend, BoundQuery& bound, const StopToken& stop) {
  QueryInput input{.plan = std::move(bound.plan),
                   .tables = std::move(bound.tables),
                   .evaluator = &frontend->scratch(stop),
                   .delegation = Delegation::Anything,
                   .timeZone = bound.isGregorian ? bound.timeZone : "",
                   .functions = std::move(bound.functions),
                   .mayRunOnce = true};
  input.onLoad = [this](const LoadProgress& load) {
    meter_.noteLoad(load);
    if (!options_.onLoadProgress) return;
    const std::scoped_lock oneAtATime(showingProgress_);
    options_.onLoadProgress(load.table, load.rowsDone, load.rowsTotal, load.finished);
  };
  return input;
}

Router::Bound Router::take(const Locked& frontend, BoundQuery& query, const Stopwatch& sinceBinding,
                           Taker taker, bool letsOthersRun, const StopToken& stop) {
  Bound bound{.input = inputFor(frontend, query, stop),
              .ready = {.timeZone = std::move(query.timeZone), .notice = std::move(query.notice)},
              .taker = taker,
              .runsUnderLock = query.hasEffects,
              .bindMs = sinceBinding.elapsedMs()};
  if (query.reusable) bound.ready.inputsAreCurrent = std::move(query.isCurrent);
  if (letsOthersRun && !query.hasEffects) frontend->letOthersRun(query.references);
  bound.used = engine_->survey(bound.input, stop, taker);
  bound.ready.loadMs = sinceBinding.elapsedMs() - bound.bindMs;
  bound.loadsUnderLock = frontend->inTransaction() ||
                         !std::ranges::all_of(query.references, &TableReference::isParquet);
  return bound;
}

bool Router::crowdsOthers(const Bound& bound) const {
  const auto isHalfFull = [](const MemoryBudget& budget) {
    return budget.use().current > budget.use().limit / 2;
  };
  const auto isLoaded = [](const auto& used) {
    return std::ranges::all_of(used.second, std::bind_front(&Table::isLoaded, used.first));
  };
  return (isHalfFull(budgetOf(engine_->devices()->first())) || isHalfFull(engine_->hostBudget())) &&
         !std::ranges::all_of(bound.used, isLoaded);
}

void Router::load(Bound& bound, const StopToken& stop) {
  if (bound.ready.devices) return;
  engine_->load(bound.input, bound.used, bound.ready, stop);
  if (!bound.input.wavedTable) return;
  bound.rows = runInWaves(bound.input, bound.taker, bound.ready.devices->toolchains[0], stop,
                          *meter_.beginRun());
  bound.input.wavedTable.reset();
  if (!bound.rows) engine_->load(bound.input, bound.used, bound.ready, stop);
}

std::optional<Router::Bound> Router::bind(const Locked& frontend, const Statement& query,
                                          Executor executor, Taker taker, const Statement* write,
                                          const StopToken& stop) {
  const bool willFallBack = executor == Executor::Auto || write != nullptr;
  const Stopwatch watch;
  std::optional<Bound> taken;
  frontend->bindAndLoad(query, willFallBack, stop, [&](BoundQuery& bound) {
    if (write != nullptr && computesNothing(bound.plan)) return;
    taken = take(frontend, bound, watch, taker, write == nullptr || write->copiesOut(), stop);
    taken->input.mayFallBack = willFallBack && write == nullptr;
    if (willFallBack) taken->input.delegation = Delegation::IfCheaper;
    if (executor == Executor::Strict) taken->input.delegation = Delegation::Nothing;
    if (taken->loadsUnderLock) load(*taken, stop);
  });
  return taken;
}

Router::Prepared Router::compile(Bound bound, const std::string& key, const StopToken& stop) {
  load(bound, stop);
  const auto ready = std::make_shared<ReadyQuery>(std::move(bound.ready));
  if (bound.rows) return {ready, ready->loadMs, bound.bindMs, std::move(bound.rows)};
  engine_->compile(std::move(bound.input), *ready, stop);
  if (ready->inputsAreCurrent && !key.empty()) plans_.insert(key, ready, bound.generation);
  return {ready, ready->loadMs, bound.bindMs + ready->query->compileMs()};
}

Router::Prepared Router::prepare(const CallPtr& call, const std::string& key,
                                 const Statement& query, Executor executor, Taker taker,
                                 const Frontend::LentTables& tables, const StopToken& stop,
                                 FunctionRef<void()> onBound) {
  Bound bound;
  {
    const Locked frontend = lock(stop, tables);
    if (auto cached = tables.empty() ? plans_.find(key) : nullptr) return {std::move(cached)};
    if (executor == Executor::Auto && taker != Taker::Device &&
        frontend->isIndexLookup(query, stop)) {
      return {.done = toResult(frontend->run(query, stop, {.bindsValues = true}))};
    }
    const uint64_t generation = plans_.generation();
    bound = bind(frontend, query, executor, taker, nullptr, stop).value();
    bound.generation = generation;
    if (bound.runsUnderLock) return {.done = runToEnd(call, std::move(bound))};
  }
  onBound();
  return compile(std::move(bound), tables.empty() ? key : "", stop);
}

void Router::prepareAhead(const std::string& sql, const StopToken& stop,
                          FunctionRef<void()> onBound) {
  const Statement query(sql);
  const std::string key = cacheKey(sql, {});
  if (!query.isQuery()) return;
  if (plans_.find(key)) return onBound();
  while (waitingForLock_ > 0) {  // The lock is not fair.
    stop.check();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  if (frontend_.isStreaming()) return;
  Bound bound;
  {
    const Locked frontend(frontend_, {}, stop);
    if (frontend->isIndexLookup(query, stop)) return;
    const uint64_t generation = plans_.generation();
    BoundQuery found = frontend->bindAhead(query, stop);
    if (found.hasEffects) return;
    bound = take(frontend, found, Stopwatch(), Taker::Reader, true, stop);
    bound.generation = generation;
    bound.input.onLoad = nullptr;
    bound.input.mayFallBack = true;
    bound.input.delegation = Delegation::IfCheaper;
    if (bound.input.wavedTable || crowdsOthers(bound)) return;
    if (bound.loadsUnderLock) load(bound, stop);
  }
  onBound();
  if (const Admission::Turn turn(loadsAhead_, 1, stop); !crowdsOthers(bound)) load(bound, stop);
  if (bound.ready.devices) compile(std::move(bound), key, stop);
}

Result Router::run(const CallPtr& call, Prepared prepared, Taker taker) {
  const ReadyQuery& ready = *prepared.ready;
  const RunRequest request{.onDevice = taker == Taker::Device,
                           .byRanges = taker == Taker::Whole,
                           .streams = taker == Taker::Reader || taker == Taker::Writer,
                           .progress = prepared.rows ? nullptr : meter_.beginRun()};
  ResultSet rows =
      prepared.rows ? std::move(*prepared.rows) : engine_->run(ready, call->stop, request);
  Result result{.schema = arrowSchema(rows.fields, ready.timeZone),
                .batches = std::move(rows.batches),
                .gpu = rows.gpu,
                .native = true,
                .device = ready.devices->name,
                .notice = ready.notice,
                .loadMs = prepared.loadMs,
                .compileMs = prepared.compileMs,
                .delegated = std::move(rows.delegated)};
  result.typeNames.reserve(rows.fields.size());
  for (const Field& field : rows.fields) result.typeNames.push_back(field.type.shownName());
  if (!rows.notice.empty()) {
    result.notice += concat(result.notice.empty() ? "" : " ", rows.notice);
    result.device = ready.devices->toolchains[0]->lastResort()->device->name();
  }
  if (rows.more) {
    streamRest(result, std::move(rows.more), rows.totalRows,
               {call, taker == Taker::Reader, {prepared.ready, shared_from_this()}});
  }
  return result;
}

Result Router::runToEnd(const CallPtr& call, Bound bound) {
  const Taker taker = bound.taker;
  Result result = run(call, compile(std::move(bound), "", call->stop), taker);
  if (result.more) result.more->computeAll();
  return result;
}

/// Kiln runs the query inside it if it can, and DuckDB the rest.
Result Router::write(const CallPtr& call, const Locked& frontend, const Statement& statement,
                     Executor executor) {
  const StopToken& stop = call->stop;
  const std::optional<Statement> query = statement.asInnerQuery();
  std::string reason;
  if (!query && statement.changesRows() && statement.mentions("select")) {
    reason = "Kiln does not support a query in this place of a write";
  }
  Result rows;
  try {
    const Taker taker = query && statement.storesInnerQuery() ? Taker::Writer : Taker::Whole;
    auto bound = query ? bind(frontend, *query, executor, taker, &statement, stop) : std::nullopt;
    if (bound && bound->runsUnderLock) {
      rows = runToEnd(call, std::move(*bound));
    } else if (bound)
      rows = run(call, compile(std::move(*bound), "", stop), taker);
  } catch (const UnsupportedError& error) {
    reason = reasonOf(error);
  } catch (const OutOfMemoryError& error) {
    reason = reasonOf(error);
  } catch (const ExecutionError& error) {
    if (statement.storesInnerQuery()) throw;
    reason = reasonOf(error);  // The statement may never ask for the row that fails.
  }
  if (!rows.more) meter_.enter(StatementProgress::Stage::InDuckDb);
  if (!rows.native) {
    Result result = toResult(frontend->run(statement, stop, {.letsOthersRun = true}));
    result.fallbackReason = std::move(reason);
    return result;
  }
  StatementResult written = frontend->runWithRows(statement, takeRows(rows), stop);
  rows.schema = std::move(written.schema);
  rows.batches = std::move(written.batches);
  rows.typeNames = std::move(written.typeNames);
  rows.rowsChanged = written.rowsChanged;
  return rows;
}

Result Router::runInDuckDb(const CallPtr& call, Statement statement, Executor executor,
                           bool streams, Frontend::LentTables tables) {
  const bool triesKiln = executor != Executor::DuckDb;
  // A change might still be made after its call had been abandoned.
  const bool onlyReads = statement.onlyReads();
  auto [result, more] = runAside<std::pair<Result, MoreBatches>>(
      call, onlyReads,
      [=, this, statement = std::move(statement),
       tables = std::move(tables)](const StopToken& stop) -> std::pair<Result, MoreBatches> {
        const Locked frontend = lock(stop, tables, &statement);
        const std::jthread watch = memory_->watch();
        if (!onlyReads) plans_.clear();
        const bool setsLimit = setsMemoryLimit(statement);
        if (triesKiln && !onlyReads && !setsLimit && !statement.isQuery())
          return {write(call, frontend, statement, executor), nullptr};
        meter_.enter(StatementProgress::Stage::InDuckDb);
        // A baseline is not to pay for binding twice, unless another connection may be waiting.
        const bool letsOthersRun = triesKiln || streams || memory_.use_count() > 1;
        StatementResult rows =
            frontend->run(statement, stop, {streams && tables.empty(), letsOthersRun});
        if (setsLimit)
          memory_->followSetting(statement.verb() == "reset", frontend_.scratchAsItIs());
        MoreBatches rest = std::move(rows.more);
        return {toResult(std::move(rows)), std::move(rest)};
      });
  if (more) streamRest(result, std::move(more), std::nullopt, {call, true, {shared_from_this()}});
  return std::move(result);
}

// NOLINTBEGIN(misc-no-recursion): the queries that a PIVOT leads to have all their values.

Statement Router::withPivotValues(const CallPtr& call, const Statement& query, QueryOptions how) {
  if (!query.mentions("pivot") && !query.mentions("pivot_wider")) return query;
  if (how.executor == Executor::Auto) how.executor = Executor::Native;
  const auto valuesOf = [&](const std::string& sql) {
    Result rows = route(call, sql, how, Taker::Whole);
    while (auto batch = rows.more ? rows.more->next() : Owned<ArrowArray>())
      rows.batches.push_back(std::move(batch));
    std::vector<std::string> values;
    for (const Owned<ArrowArray>& batch : rows.batches) {
      const ArrowView column(*rows.schema->children[0], batch->children[0]);
      for (int64_t i = 0; i < column->length; ++i)
        values.emplace_back(textOf(ArrowArrayViewGetStringUnsafe(&*column, i)));
    }
    return values;
  };
  try {
    const std::optional<std::string> spelled = spellPivotValues(query, valuesOf);
    return spelled ? Statement(*spelled) : query;
  } catch (const InputError& error) {
    throw UnsupportedError(error.what());  // DuckDB is to say it of the user's own text.
  }
}

Result Router::route(const CallPtr& call, std::string_view sql, const QueryOptions& how,
                     Taker taker, Language language) {
  const bool streams = taker == Taker::Reader;
  const Lookahead::Turn turn(lookahead_, sql, call->stop);
  const Frontend::LentTables tables = sourcesOf(how.tables);
  const std::string key = cacheKey(sql, how.parameters) +
                          (how.executor == Executor::Strict ? " strict" : "") +
                          (language == Language::Substrait ? " substrait" : "");
  const bool triesKiln = how.executor != Executor::DuckDb;
  Prepared prepared{triesKiln && tables.empty() ? plans_.find(key) : nullptr};
  if (prepared.ready && engine_->leavesForGpu(*prepared.ready, call->stop)) prepared = {};
  std::optional<Statement> statement;
  const auto parsed = [&]() -> const Statement& {
    if (!statement && language == Language::Substrait)
      statement = substraitQuery(sql, how.parameters);
    return statement ? *statement
                     : statement.emplace(Statement(sql).withParameters(how.parameters));
  };
  if (!prepared.ready && parsed().empty()) return {};
  if (!prepared.ready && parsed().verb() == "explain") return runExplain(call, parsed(), how);
  if (!prepared.ready && (!triesKiln || !parsed().isQuery())) {
    return runInDuckDb(call, parsed(), how.executor, streams, tables);
  }
  try {
    if (!prepared.ready) {
      const Statement spelled = withPivotValues(call, parsed(), how);
      if (spelled.text() != parsed().text()) return route(call, spelled.text(), how, taker);
      prepared = runAside<Prepared>(call, true,
                                    [=, this, executor = how.executor, query = parsed(),
                                     onBound = turn.onBound()](const StopToken& stop) {
                                      return prepare(call, key, query, executor, taker, tables,
                                                     stop, onBound);
                                    });
    }
    if (prepared.done) return std::move(*prepared.done);
    return run(call, std::move(prepared), taker);
  } catch (const UnsupportedError& reason) {
    if (how.executor != Executor::Auto) throw;
    Result result = runInDuckDb(call, parsed(), how.executor, streams, tables);
    result.fallbackReason = reasonOf(reason);
    return result;
  }
}

// NOLINTEND(misc-no-recursion)

Result Router::execute(std::string_view sql, const QueryOptions& how, Taker taker,
                       Language language) {
  const bool drains = taker == Taker::Whole;
  if (isForced(Forced::ShortRanges)) taker = Taker::Reader;
  if (how.onDevice) taker = Taker::Device;
  const CallPtr call = begin(how.timeoutSeconds, how.stop);
  meter_.enter(StatementProgress::Stage::Preparing);
  const bool wasInTransaction = frontend_.inTransaction();
  try {
    return engine_->onAnyDevice(how.onDevice, call->stop, [&] {
      Result result = route(call, sql, how, taker, language);
      if (result.more && how.timeoutSeconds > 0) result.more->computeAll();
      if (!result.more || !drains) return result;
      while (auto batch = result.more->next()) result.batches.push_back(std::move(batch));
      result.more = nullptr;
      return result;
    });
  } catch (const InputError&) {
    throw;  // As in DuckDB, a query that is wrong leaves its transaction, and one that fails aborts
            // it.
  } catch (const UnsupportedError&) {
    throw;
  } catch (const Error&) {
    if (wasInTransaction) frontend_.failTransaction();
    throw;
  }
}

}  // namespace kiln
