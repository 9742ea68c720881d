#include <algorithm>

#include "QueryEngine/Api/Embedding/OnePassSource.h"
#include "QueryEngine/Api/Embedding/States.h"
#include "QueryEngine/Api/Embedding/TableBinding.h"
#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Import/Builder/Constants.h"
#include "QueryEngine/Import/Builder/Syntax.h"
#include "Shared/ForkGuard.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

std::vector<Scalar> parameterValues(const std::vector<Expression>& given,
                                    const std::vector<std::optional<Type>>& types) {
  if (given.size() != types.size()) {
    throw InputError(concat("The plan has ", types.size(), " parameters, but got ", given.size()));
  }
  std::vector<Scalar> values(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    const ExprPtr& value = given[i].syntax().value;
    if (!value || !value->isLiteral()) throw InputError(concat("Parameter ", i, " is no constant"));
    if (!types[i]) {
      values[i] = Int128{0};  // Unused, and so neither NULL nor a reason to plan again.
      continue;
    }
    const ExprPtr converted = convertLiteral(*value, *types[i]);
    if (!converted) {
      throw InputError(concat("Parameter ", i, " is a ", types[i]->name(),
                              ", which cannot hold the ", value->type.name(), ' ',
                              toString(value->value, value->type)));
    }
    values[i] = converted->value;
  }
  return values;
}

bool hasNoNull(const std::vector<Scalar>& values) { return std::ranges::none_of(values, isNull); }

}  // namespace

PreparedPlan::State::State(std::shared_ptr<Runtime::State> runtime, const PlanDocument& plan)
    : runtime_(std::move(runtime)), parameters_(plan.parameters()) {
  RunControl control;
  runAside(control.call, false, [&] { document_ = withoutUnusedColumns(plan); });
  queries_.emplace(runtime_->registry, tablesOf(document_));
  const Definitions definitions = runtime_->registry.find(queries_->tables());
  if (definitions.tables.size() == queries_->tables().size() && prefersGeneric(definitions)) {
    queries_->insert({}, compile(definitions, {}, control), definitions);
    return;
  }
  // Generating code loads the columns, and shows what Kiln lacks.
  runAside(control.call, false, [&] {
    runtime_->engine.explain(bindOrStandIn(document_, definitions), ExplainStage::Plan, 0,
                             control.call->stop);
  });
}

bool PreparedPlan::State::prefersGeneric(const Definitions& definitions) const {
  // A scan of this many rows takes about as long as planning. Past it, knowing the values pays:
  // they make filters vectorised, and order the joins.
  const bool onCpu = runtime_->engine.device().kind() == TargetKind::Cpu;
  const uint64_t mostRows = uint64_t{1} << (onCpu ? 20 : 24);
  uint64_t rows = 0;
  for (const auto& [name, table] : definitions.tables) rows += table.rows;
  return parameters_.empty() || rows <= mostRows;
}

Registry::Queries::Query PreparedPlan::State::compile(const Definitions& definitions,
                                                      const Registry::Queries::Key& values,
                                                      RunControl& control) const {
  Registry::Queries::Query query;
  runAside(control.call, false, [&] {
    QueryInput input = bindTables(document_, definitions);
    if (values) bindParameters(input.plan, *values);
    input.onLoad = [&, before = uint64_t{0}](const LoadProgress& load) mutable {
      control.rowsLoaded = before + load.rowsDone;
      if (load.finished) before += load.rowsDone;
    };
    query = runtime_->engine.prepare(std::move(input), control.call->stop);
  });
  return query;
}

Registry::Queries::Query PreparedPlan::State::compileFor(std::map<std::string, ArrowInput> streams,
                                                         const std::vector<Scalar>& values,
                                                         RunControl& control) {
  Definitions definitions = runtime_->registry.find(queries_->tables());
  for (auto& [name, rows] : streams) {
    if (!queries_->tables().contains(name)) {
      throw InputError(concat("The plan does not read the stream \"", name, '"'));
    }
    definitions.tables[name] = {std::make_shared<Table>(
        name, std::make_shared<OnePassSource>(name, std::move(rows).take()))};
  }
  if (!streams.empty()) return compile(definitions, values, control);

  Registry::Queries::Key key;
  if (!hasNoNull(values) || !prefersGeneric(definitions)) key = values;
  Registry::Queries::Query query = compile(definitions, key, control);
  queries_->insert(std::move(key), query, definitions);
  return query;
}

RunResult PreparedPlan::State::run(RunOptions options, RunControl& control) {
  StopToken& stop = control.call->stop;
  if (!(options.timeoutSeconds >= 0)) throw InputError("A timeout must be 0 or more seconds");
  if (options.timeoutSeconds > 0) {
    stop.requestAfter(std::chrono::duration<double>(options.timeoutSeconds));
  }
  const std::vector<Scalar> values = parameterValues(options.parameters, parameters_);

  Profile profile;
  auto query = options.streams.empty() ? queries_->find(values, hasNoNull(values)) : nullptr;
  if (!query) {
    query = compileFor(std::move(options.streams), values, control);
    profile.loadMs = query->loadMs();
    profile.compileMs = query->compileMs();
  }
  const Stopwatch watch;
  ResultSet rows = query->run(stop, {.parameters = values,
                                     .onDevice = options.leaveOnDevice,
                                     .progress = &control.progress,
                                     .steps = options.profileSteps ? &profile.steps : nullptr});
  profile.runMs = watch.elapsedMs();
  for (const Owned<ArrowArray>& batch : rows.batches) profile.rows += batch->length;
  return {.schema = arrowSchema(rows.fields),
          .batches = std::move(rows.batches),
          .gpu = rows.gpu,
          .profile = std::move(profile),
          .notice = std::move(rows.notice)};
}

RunResult PreparedPlan::run(RunOptions options) const {
  checkNotForked();
  if (!state_) throw InputError("The prepared plan was moved from");
  RunControl control;
  return state_->run(std::move(options), control);
}

}  // namespace kiln
