#include "QueryEngine/Execution/Engine.h"

#include <algorithm>
#include <set>

#include "QueryEngine/Codegen/Generate.h"
#include "QueryEngine/Execution/Explain.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr int kDefaultComputeCapability = 90;

class CompiledQuery final : public PreparedQuery {
 public:
  CompiledQuery(Executable executable, double readMs, double totalMs)
      : executable_(std::move(executable)),
        loadMs_(readMs + executable_.uploadMs()),
        compileMs_(totalMs - loadMs_) {}

  ResultSet run(const StopToken& stop, const RunRequest& request) const override {
    if (request.steps == nullptr && request.pipelines == nullptr) {
      return runProgram(executable_, stop, request, nullptr);
    }
    std::vector<StepProfile> profile;
    ResultSet result = runProgram(executable_, stop, request, &profile);
    if (request.steps != nullptr) reportSteps(executable_.program(), profile, *request.steps);
    if (request.pipelines != nullptr) *request.pipelines = pipelineProfiles(executable_, profile);
    return result;
  }

  std::string analyze(const StopToken& stop) const override {
    run(stop, {});  // Fills the memory pool, so that the figures are a hot run's.
    std::vector<StepProfile> profile;
    const Stopwatch watch;
    runProgram(executable_, stop, {}, &profile);
    return describeRun(executable_, profile, watch.elapsedMs());
  }

  double loadMs() const override { return loadMs_; }
  double compileMs() const override { return compileMs_; }

 private:
  Executable executable_;
  double loadMs_;
  double compileMs_;
};

void collectScans(const Node& node, const QueryInput& input,
                  std::vector<std::pair<Table*, std::set<size_t>>>& fields) {
  if (const auto* scan = node.as<Scan>()) {
    Table* table = input.tables.at(scan->table).get();
    auto entry = std::find_if(fields.begin(), fields.end(),
                              [table](const auto& known) { return known.first == table; });
    if (entry == fields.end()) entry = fields.insert(entry, {table, {}});
    for (const Scan::Binding& binding : scan->columns) entry->second.insert(binding.field);
  }
  for (const NodePtr& child : node.inputs) collectScans(*child, input, fields);
}

/// Loads what the plan reads and optimises it. Returns the time that loading took.
double loadAndOptimize(QueryInput& input, ThreadPool& pool, const StopToken& stop) {
  validate(input.plan);
  pruneColumns(input.plan);
  std::vector<std::pair<Table*, std::set<size_t>>> fields;
  for (const NodePtr& node : input.plan.shared) {
    if (node) collectScans(*node, input, fields);
  }
  collectScans(*input.plan.root, input, fields);

  const Stopwatch watch;
  for (const auto& [table, used] : fields) {
    table->load(std::vector(used.begin(), used.end()), pool, stop, input.onLoad);
  }
  const double loadMs = watch.elapsedMs();
  optimize(input.plan, input.tables);
  return loadMs;
}

Program generate(const QueryInput& input, const Target& target, const StopToken& stop) {
  return generateProgram(input.plan, input.tables,
                         {target, input.evaluator, input.timeZoneIsUtc, stop, input.functions});
}

std::string describePlan(const QueryInput& input) {
  std::vector<std::string> names;
  names.reserve(input.tables.size());
  for (const TablePtr& table : input.tables) names.push_back(table->name());
  return describe(input.plan, names);
}

}  // namespace

struct Engine::State {
  std::shared_ptr<ComputeDevice> device;
  std::unique_ptr<Target> target;
  std::unique_ptr<Backend> backend;
};

Engine::Engine(std::shared_ptr<ComputeDevice> device) : state_(std::make_unique<State>()) {
  state_->target = makeTarget(*device);
  state_->backend = makeBackend(device);
  state_->device = std::move(device);
}

Engine::~Engine() = default;

ComputeDevice& Engine::device() const { return *state_->device; }
Backend& Engine::backend() const { return *state_->backend; }

std::shared_ptr<const PreparedQuery> Engine::prepare(QueryInput input, const StopToken& stop) {
  const Stopwatch watch;
  const double readMs = loadAndOptimize(input, device().threadPool(), stop);
  Executable executable(generate(input, *state_->target, stop), state_->device, *state_->backend,
                        stop);
  return std::make_shared<CompiledQuery>(std::move(executable), readMs, watch.elapsedMs());
}

std::string Engine::explain(QueryInput input, ExplainStage stage, int computeCapability,
                            const StopToken& stop) {
  if (computeCapability == 0 && stage == ExplainStage::Ptx && device().computeCapability() == 0) {
    computeCapability = kDefaultComputeCapability;
  }
  const bool offline = computeCapability != 0;
  const auto offlineBackend = offline ? makeOfflineCudaBackend(computeCapability) : nullptr;
  const Backend& backend = offline ? *offlineBackend : *state_->backend;

  loadAndOptimize(input, device().threadPool(), stop);
  Program program = generate(input, offline ? *makeCudaTarget() : *state_->target, stop);
  if (stage == ExplainStage::Plan) return concat(describePlan(input), '\n', describeSteps(program));

  std::string text;
  size_t number = 0;
  for (Step& step : program.steps) {
    auto* pipeline = std::get_if<Pipeline>(&step.work);
    if (pipeline == nullptr || !pipeline->ir) continue;
    stop.check();
    std::string title = step.description.front();
    std::ranges::replace_if(title, [](unsigned char c) { return c < ' '; }, ' ');
    const bool isIr = stage == ExplainStage::Ir;
    text += concat(isIr ? ";" : "//", " kernel ", ++number, ": ", title, '\n',
                   isIr ? backend.optimizedIr(std::move(*pipeline->ir))
                        : backend.assembly(std::move(*pipeline->ir)),
                   '\n');
  }
  return text;
}

}  // namespace kiln
