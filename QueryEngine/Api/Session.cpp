#include "kiln/Session.h"

#include <charconv>
#include <filesystem>

#include "QueryEngine/Api/States.h"
#include "QueryEngine/Api/UserCode.h"
#include "QueryEngine/Bench/QueryBenchmark.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Readers/DeviceArrays.h"
#include "QueryEngine/Readers/SpooledSource.h"
#include "QueryEngine/Sql/Output/WriteResult.h"
#include "QueryEngine/Sql/Router.h"
#include "QueryEngine/Sql/StreamedRows.h"
#include "QueryEngine/Sql/SubstraitQuery.h"
#include "Shared/ForkGuard.h"
#include "Shared/Text.h"
#include "kiln/bench/Floor.h"

namespace kiln {
namespace {

Statement requireQuery(Statement statement, std::string_view otherwise) {
  if (!statement.isQuery()) throw InputError(concat("Only a query ", otherwise));
  return statement;
}

QueryOptions withoutFallback(QueryOptions options) {
  if (options.executor == Executor::DuckDb) throw InputError("DuckDB cannot run a Substrait plan");
  if (options.executor == Executor::Auto) options.executor = Executor::Native;
  return options;
}

/// With all that DuckDB is to start with in `settings`, by names in lower case.
SessionOptions normalized(SessionOptions options) {
  for (auto& [name, value] : std::exchange(options.settings, {}))
    options.settings[lowerCase(name)] = std::move(value);
  if (options.readOnly) options.settings["access_mode"] = "read_only";
  if (const auto threads = options.settings.find("threads");
      threads != options.settings.end() && options.threads == 0) {
    const std::string& text = threads->second;
    std::from_chars(text.data(), text.data() + text.size(), options.threads);
  }
  return options;
}

}  // namespace

SessionTable::SessionTable(Owned<ArrowArrayStream> rows) {
  if (!rows) throw InputError("The Arrow stream is already released");
  source_ = ArrowSource::fromStream(std::move(rows));
}

SessionTable::SessionTable(Owned<ArrowDeviceArrayStream> rows)
    : source_(sourceOfDeviceStream(std::move(rows))) {}

SessionTable::SessionTable(Owned<ArrowSchema> schema, const ArrowDeviceArray& rows)
    : source_(sourceOfDeviceArray(std::move(schema), rows)) {}

SessionTable SessionTable::spool(Owned<ArrowArrayStream> rows) {
  if (!rows) throw InputError("The Arrow stream is already released");
  return SessionTable(spoolStream(std::move(rows)));
}

struct Session::State : Router {
  using Router::Router;

  std::string describe(const CallPtr& call, const Statement& query, const ExplainOptions& options) {
    if (!options.counters) return explain(call, query, options, Executor::Native);
    const ReadyQuery ready = compileOnly(call, query, options.tables, Executor::Native);
    const std::string steps = ready.query->analyze(call->stop);
    return steps + describeCounters(*ready.query, ready.devices->first(), call->stop);
  }
};

Session::Session(SessionOptions options) {
  options = normalized(std::move(options));
  auto engine = std::make_shared<Engine>(
      RuntimeOptions{options.target, options.threads, options.memoryLimitBytes});
  state_ = std::make_shared<State>(std::move(engine), std::move(options));
}

Session::Session(const Runtime& runtime, SessionOptions options)
    : state_(std::make_shared<State>(std::shared_ptr<Engine>(runtime.state_, &runtime.state()),
                                     normalized(std::move(options)))) {}

Session::Session(std::shared_ptr<State> state) : state_(std::move(state)) {}

Session Session::connect() const {
  checkNotForked();
  return Session(std::make_shared<State>(state_.get()));
}

Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;

Session::~Session() {
  if (isForkedChild()) std::ignore = new (std::nothrow) std::shared_ptr(std::move(state_));
}

std::string Session::deviceName() const {
  return state_->engine().settledDevices(state_->begin()->stop)->name;
}

uint64_t Session::peakMemoryBytes() const { return state_->engine().devices()->peakMemoryBytes(); }

void Session::registerFile(std::string_view table, std::string_view path) {
  const CallPtr call = state_->begin();
  std::error_code error;
  if (const uint64_t bytes = std::filesystem::file_size(path, error); !error)
    state_->engine().expectFile(bytes);
  state_->lockToChange(call->stop)->registerFile(std::string(table), std::string(path), call->stop);
}

void Session::registerTable(std::string_view table, const SessionTable& rows) {
  const CallPtr call = state_->begin();
  state_->lockToChange(call->stop)->registerTable(std::string(table), rows.source(), call->stop);
}

void Session::registerOwnTable(std::string_view table, const SessionTable& rows) {
  const CallPtr call = state_->begin();
  state_->lockToChange(call->stop)
      ->registerTable(std::string(table), rows.source(), call->stop, false);
}

void Session::unregister(std::string_view table) {
  if (!state_->lockToChange(state_->begin()->stop)->unregister(std::string(table))) {
    throw InputError(concat("Nothing is registered as ", quoteName(table)));
  }
}

void Session::registerFunction(const BitcodeFunction& function) {
  const UserFunctionPtr checked = checkUserCode(state_->engine(), function);
  state_->lockToChange(state_->begin()->stop)->registerFunction(checked);
}

void Session::registerAggregate(const BitcodeAggregate& aggregate) {
  const UserFunctionPtr checked = checkUserCode(state_->engine(), aggregate);
  state_->lockToChange(state_->begin()->stop)->registerFunction(checked);
}

Result Session::execute(std::string_view statement, const QueryOptions& options) {
  return state_->execute(statement, options, Taker::Whole);
}

Result Session::stream(std::string_view statement, const QueryOptions& options) {
  return state_->execute(statement, options, Taker::Reader);
}

Result Session::executeSubstrait(std::string_view plan, const QueryOptions& options) {
  return state_->execute(plan, withoutFallback(options), Taker::Whole, Language::Substrait);
}

Result Session::streamSubstrait(std::string_view plan, const QueryOptions& options) {
  return state_->execute(plan, withoutFallback(options), Taker::Reader, Language::Substrait);
}

void Session::prepareAhead(std::vector<std::string> statements) {
  checkNotForked();
  state_->lookahead().expect(std::move(statements));
}

std::string Session::explain(std::string_view query, const ExplainOptions& options) {
  const CallPtr call = state_->begin(options.timeoutSeconds, options.stop);
  const Statement whole = Statement(query).withParameters(options.parameters);
  const Statement statement = state_->withPivotValues(
      call, requireQuery(whole.asInnerQuery().value_or(whole), "can be explained"),
      {.tables = options.tables});
  return state_->describe(call, statement, options);
}

std::string Session::explainSubstrait(std::string_view plan, const ExplainOptions& options) {
  const CallPtr call = state_->begin(options.timeoutSeconds, options.stop);
  return state_->describe(call, substraitQuery(plan, options.parameters), options);
}

bench::Report Session::benchmark(std::string_view query, const bench::TimingOptions& options) {
  const CallPtr call = state_->begin();
  const Statement statement = requireQuery(Statement(query), "has pipelines to time");
  const ReadyQuery ready =
      state_->compileOnly(call, state_->withPivotValues(call, statement, {}), {}, Executor::Native);
  return measurePipelines(
      *ready.query, ready.devices->first(),
      [this](double seconds) { return state_->begin(seconds); }, options);
}

bench::QueryTraffic Session::traffic(std::string_view query) {
  const CallPtr call = state_->begin();
  const auto traffic = std::make_shared<bench::QueryTraffic>();
  const Statement statement = requireQuery(Statement(query), "has pipelines to count");
  state_
      ->compileOnly(call, state_->withPivotValues(call, statement, {}), {}, Executor::Native,
                    traffic)
      .query->run(call->stop);
  return *traffic;
}

StatementProgress Session::progress() const { return state_->progress(); }

void Session::interrupt() {
  state_->engine().calls().interrupt(static_cast<Router*>(state_.get()));
}

Result Session::toText(Result result, const std::vector<bool>& asJson) {
  if (!result.schema) return result;
  const CallPtr call = state_->begin();
  result.more = nullptr;
  ArrowRows text = state_->scratch(call->stop).toText(takeRows(result), asJson, call->stop);
  result.schema = std::move(text.schema);
  result.batches = std::move(text.batches);
  return result;
}

void Session::write(Result result, std::string_view path) {
  const CallPtr call = state_->begin();
  const StopToken& stop = call->stop;
  const auto connect = [&](Lender lender) {
    return state_->lock(stop)->remoteFiles().connect(std::move(lender));
  };
  writeResult(std::move(result), std::string(path), state_->options().safeCsv,
              state_->scratch(stop), connect, stop);
}

}  // namespace kiln
