// The part of the router that describes a query instead of giving its rows.

#include <boost/algorithm/string/case_conv.hpp>
#include <charconv>

#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Sql/Router.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

int computeCapability(const std::string& arch) {
  int number = 0;
  const char* end = arch.data() + arch.size();
  if (arch.empty()) return 0;
  if (!arch.starts_with("sm_") || std::from_chars(&arch[3], end, number).ptr != end ||
      number <= 0) {
    throw InputError(concat("Unknown architecture '", arch, "': write it as sm_90"));
  }
  return number;
}

ExplainStage stageOf(ExplainOptions::Emit emit) {
  if (emit == ExplainOptions::Emit::Plan) return ExplainStage::Plan;
  return emit == ExplainOptions::Emit::Ir ? ExplainStage::Ir : ExplainStage::Ptx;
}

}  // namespace

std::string Router::withPlan(const CallPtr& call, Statement query,
                             const std::map<std::string, SessionTable>& tables, Executor executor,
                             std::function<std::string(QueryInput, const StopToken&)> use) {
  meter_.enter(StatementProgress::Stage::Preparing);
  const bool willFallBack = executor == Executor::Auto;
  return runAside<std::string>(
      call, true,
      [=, this, query = std::move(query), tables = sourcesOf(tables),
       use = std::move(use)](const StopToken& stop) {
        const Locked frontend = lock(stop, tables);
        if (willFallBack && frontend->isIndexLookup(query, stop))
          throw UnsupportedError("DuckDB finds these rows through an index");
        std::string text;
        frontend->bindAndLoad(query, willFallBack, stop, [&](BoundQuery& bound) {
          QueryInput input = inputFor(frontend, bound, stop);
          input.mayFallBack = willFallBack;
          if (willFallBack) input.delegation = Delegation::IfCheaper;
          if (executor == Executor::Strict) input.delegation = Delegation::Nothing;
          text = use(std::move(input), stop);
        });
        return text;
      });
}

ReadyQuery Router::compileOnly(const CallPtr& call, Statement query,
                               const std::map<std::string, SessionTable>& tables, Executor executor,
                               const std::shared_ptr<bench::QueryTraffic>& traffic) {
  engine_->settledDevices(call->stop);
  const auto ready = std::make_shared<ReadyQuery>();
  withPlan(call, std::move(query), tables, executor,
           [=, this](QueryInput input, const StopToken& stop) {
             if (hasEffects(input.plan)) {
               throw UnsupportedError(
                   "Timing a query runs it more than once, and so Kiln times none that calls a "
                   "function with an effect, such as nextval");
             }
             input.traffic = traffic;
             *ready = engine_->prepare(std::move(input), stop);
             return "";
           });
  return *ready;
}

std::string Router::explain(const CallPtr& call, const Statement& query,
                            const ExplainOptions& options, Executor executor) {
  const int capability = computeCapability(options.arch);
  if (options.analyze && (options.emit != ExplainOptions::Emit::Plan || capability != 0)) {
    throw InputError(
        "Analyzing runs the query, so it goes with neither IR, PTX nor an architecture");
  }
  if (options.analyze) {
    const ReadyQuery ready = compileOnly(call, query, options.tables, executor);
    meter_.beginRun();
    return ready.query->analyze(call->stop);
  }
  return withPlan(
      call, query, options.tables, executor,
      [capability, stage = stageOf(options.emit),
       devices = capability == 0 ? engine_->settledDevices(call->stop) : engine_->devices()](
          QueryInput input, const StopToken& stop) {
        return devices->explain(std::move(input), stage, capability, stop);
      });
}

Result Router::runExplain(const CallPtr& call, const Statement& statement,
                          const QueryOptions& how) {
  const auto answer = [&](const Statement& sql) {
    Result result = runInDuckDb(call, sql, Executor::DuckDb, false, sourcesOf(how.tables));
    result.isExplanation = true;
    return result;
  };
  const std::optional<Statement::Explain> asked = statement.asExplain();
  if (!asked || how.executor == Executor::DuckDb) return answer(statement);
  const Statement subject = statement.withText(asked->statement);
  const bool writes = !subject.isQuery();
  const std::optional<Statement> query = writes ? subject.asInnerQuery() : subject;
  if (!query) return answer(statement);

  std::string text;
  try {
    if (writes && asked->analyzes) throw UnsupportedError("Only DuckDB can analyze a write");
    text = explain(call, withPivotValues(call, *query, {.tables = how.tables}),
                   {.analyze = asked->analyzes, .tables = how.tables},
                   writes ? Executor::Auto : how.executor);
  } catch (const UnsupportedError& reason) {
    if (how.executor != Executor::Auto && !writes) throw;
    Result result = answer(statement);
    result.fallbackReason = reasonOf(reason);
    return result;
  }
  if (writes) {
    answer(statement);  // For the sake of an error outside the query.
    text += concat("DuckDB then runs the ", boost::to_upper_copy(subject.verb()),
                   " with these rows.\n");
  }
  const SqlParameter cells[] = {{asked->analyzes ? "analyzed_plan" : "physical_plan"}, {text}};
  Result result =
      answer(Statement("SELECT ? AS explain_key, ? AS explain_value").withParameters(cells));
  result.native = true;
  result.device = engine_->devices()->name;
  return result;
}

}  // namespace kiln
