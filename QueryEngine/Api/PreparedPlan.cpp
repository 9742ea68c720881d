#include <algorithm>

#include "QueryEngine/Api/ForkSafe.h"
#include "QueryEngine/Api/States.h"
#include "QueryEngine/Api/UserCode.h"
#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Engine/TableBinding.h"
#include "QueryEngine/Import/Builder/Constants.h"
#include "QueryEngine/Import/Builder/Syntax.h"
#include "QueryEngine/Plan/Functions.h"
#include "QueryEngine/Readers/DeviceArrays.h"
#include "QueryEngine/Readers/OnePassSource.h"
#include "QueryEngine/Sql/StreamedRows.h"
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

/// That of the query which takes any values is empty.
std::string keyOf(const std::vector<Scalar>& values) {
  std::string key = "for";
  const auto add = [&](const auto& bits) {
    key.append(reinterpret_cast<const char*>(&bits), sizeof bits);
  };
  for (const Scalar& value : values) {
    add(value.index());
    std::visit(Overloaded{add, [](std::monostate) {},
                          [&](const std::string& text) { add(text.size()), key += text; }},
               value);
  }
  return key;
}

}  // namespace

bool mayBeForParameters(const UnsupportedError& error) {
  const auto* lacking = dynamic_cast<const LackingCall*>(&error);
  return lacking != nullptr && !isForeignCall(*lacking->call) &&
         std::ranges::any_of(lacking->call->args,
                             [](const ExprPtr& arg) { return parameterIndex(*arg).has_value(); });
}

PreparedPlan::State::State(std::shared_ptr<Engine> owner, const PlanDocument& plan)
    : engine(std::move(owner)), parameters_(plan.parameters()) {
  constexpr size_t kCachedQueries = 16;
  RunControl control(engine);
  runAside(control.call, false, [&] { document_ = withoutUnusedColumns(plan); });
  tables_ = tablesOf(document_);
  queries_.emplace(engine->registry(), kCachedQueries, tables_);
  engine->onAnyDevice(false, control.call->stop, [&] {
    const uint64_t generation = queries_->generation();
    const Definitions definitions = engine->registry().find(&tables_);
    tryWithoutValues([&] {
      if (definitions.tables.size() == tables_.size() && prefersGeneric(definitions)) {
        return queries_->insert("", compile(definitions, nullptr, control), generation);
      }
      // Generating code loads the columns, and shows what Kiln lacks.
      rehearse(*engine, ExplainStage::Plan, [&] { return bindOrStandIn(document_, definitions); });
    });
  });
}

bool PreparedPlan::State::tryWithoutValues(FunctionRef<void()> compile) {
  try {
    compile();
    return true;
  } catch (const UnsupportedError& error) {
    if (!mayBeForParameters(error)) throw;
    needsValues_ = true;
    return false;
  }
}

bool PreparedPlan::State::prefersGeneric(const Definitions& definitions) const {
  // A scan of this many rows takes about as long as planning. Past it, knowing the values pays:
  // they make filters vectorised, and order the joins.
  const auto devices = engine->devices();
  const uint64_t mostRows = uint64_t{1} << (devices->first().kind() == TargetKind::Cpu ? 20 : 24);
  uint64_t rows = 0;
  for (const auto& [name, table] : definitions.tables) rows += table.rows->rows().value_or(0);
  return parameters_.empty() ||
         (!needsValues_ && rows <= mostRows && devices->toolchains.size() == 1);
}

ReadyQueryPtr PreparedPlan::State::compile(const Definitions& definitions,
                                           const std::vector<Scalar>* values,
                                           RunControl& control) const {
  return runAside<ReadyQueryPtr>(control.call, false, [&](const StopToken& stop) {
    QueryInput input = bindTables(document_, definitions);
    input.timeZone = engine->timeZone();
    if (values != nullptr) bindParameters(input.plan, *values);
    input.onLoad = [&, before = uint64_t{0}](const LoadProgress& load) mutable {
      control.rowsLoaded = before + load.rowsDone;
      if (load.finished) before += load.rowsDone;
    };
    return std::make_shared<ReadyQuery>(engine->prepare(std::move(input), stop));
  });
}

ReadyQueryPtr PreparedPlan::State::compileFor(const Definitions& streams,
                                              const std::vector<Scalar>& values,
                                              RunControl& control) {
  const uint64_t generation = queries_->generation();
  Definitions definitions = engine->registry().find(&tables_);
  for (const auto& [name, rows] : streams.tables) definitions.tables[name] = rows;
  if (!streams.tables.empty()) return compile(definitions, &values, control);

  ReadyQueryPtr query;
  const bool isGeneric = hasNoNull(values) && prefersGeneric(definitions) &&
                         tryWithoutValues([&] { query = compile(definitions, nullptr, control); });
  if (!isGeneric) query = compile(definitions, &values, control);
  queries_->insert(isGeneric ? "" : keyOf(values), query, generation);
  return query;
}

ResultSet PreparedPlan::State::compute(RunOptions options, RunControl& control, bool byBatches,
                                       Profile& profile) {
  StopToken& stop = control.call->stop;
  if (!(options.timeoutSeconds >= 0)) throw InputError("A timeout must be 0 or more seconds");
  if (options.timeoutSeconds > 0) {
    stop.requestAfter(std::chrono::duration<double>(options.timeoutSeconds));
  }
  control.parameters = parameterValues(options.parameters, parameters_);
  const std::vector<Scalar>& values = control.parameters;
  stop.check();

  Definitions streams;  // A second attempt finds their columns loaded.
  for (auto& [name, rows] : options.streams) {
    if (!tables_.contains(name))
      throw InputError(concat("The plan does not read the stream \"", name, '"'));
    std::shared_ptr<ColumnSource> source;
    if (auto onGpu = rows.takeFromGpu()) {
      source = sourceOfDeviceStream(std::move(onGpu), stop);
    } else {
      source = std::make_shared<OnePassSource>(name, rows.takeFromHost());
    }
    streams.tables[name] = {std::make_shared<Table>(name, source)};
  }

  return engine->onAnyDevice(options.leaveOnDevice, stop, [&] {
    profile = {};
    ReadyQueryPtr ready =
        streams.tables.empty() && hasNoNull(values) ? queries_->find("") : nullptr;
    if (!ready && streams.tables.empty()) ready = queries_->find(keyOf(values));
    if (!ready) {
      ready = compileFor(streams, values, control);
      profile.loadMs = ready->loadMs;
      profile.compileMs = ready->query->compileMs();
    }
    const Stopwatch watch;
    ResultSet found = engine->run(*ready, stop,
                                  {.parameters = values,
                                   .onDevice = options.leaveOnDevice,
                                   .streams = byBatches,
                                   .progress = &control.progress,
                                   .steps = options.profileSteps ? &profile.steps : nullptr});
    profile.runMs = watch.elapsedMs();
    if (found.more) control.query = ready;
    return found;
  });
}

RunResult PreparedPlan::State::run(RunOptions options, RunControl& control) {
  Profile profile;
  ResultSet rows = compute(std::move(options), control, false, profile);
  for (const Owned<ArrowArray>& batch : rows.batches) profile.rows += batch->length;
  return {.schema = arrowSchema(rows.fields, engine->timeZone()),
          .batches = std::move(rows.batches),
          .gpu = rows.gpu,
          .profile = std::move(profile),
          .notice = std::move(rows.notice)};
}

RunResult PreparedPlan::run(RunOptions options) const {
  checkNotForked();
  if (!state_) throw InputError("The prepared plan was moved from");
  RunControl control(state_->engine, options.stop);
  return state_->run(std::move(options), control);
}

Owned<ArrowArrayStream> PreparedPlan::stream(RunOptions options) const {
  checkNotForked();
  if (!state_) throw InputError("The prepared plan was moved from");
  if (options.leaveOnDevice || options.profileSteps) {
    throw InputError("A run that streams can neither leave its rows on the device nor profile");
  }
  const auto control = makeForkSafe<RunControl>(state_->engine, options.stop);
  Profile unused;
  ResultSet rows = state_->compute(std::move(options), *control, true, unused);
  const auto result = std::make_shared<Result>(arrowSchema(rows.fields), std::move(rows.batches));
  streamRest(*result, std::move(rows.more), rows.totalRows, {control->call, true, {control}});
  const auto next = [result, given = size_t{0}]() mutable {
    if (given < result->batches.size()) return std::move(result->batches[given++]);
    return result->more ? result->more->next() : Owned<ArrowArray>();
  };
  return functionStream([fields = std::move(rows.fields),
                         zone = state_->engine->timeZone()] { return arrowSchema(fields, zone); },
                        next);
}

}  // namespace kiln
