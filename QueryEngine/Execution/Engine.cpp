#include "QueryEngine/Execution/Engine.h"

#include <algorithm>
#include <set>

#include "QueryEngine/Execution/CompiledQuery.h"
#include "QueryEngine/Execution/Profile/Explain.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr int kDefaultComputeCapability = 90;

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
double loadAndOptimize(QueryInput& input, ComputeDevice& device, const StopToken& stop) {
  const double loadMs = loadColumns(input, device, stop);
  optimize(input.plan, input.tables);
  return loadMs;
}

std::string describePlan(const QueryInput& input) {
  std::vector<std::string> names;
  names.reserve(input.tables.size());
  for (const TablePtr& table : input.tables) names.push_back(table->name());
  return describe(input.plan, names);
}

}  // namespace

double loadColumns(QueryInput& input, ComputeDevice& device, const StopToken& stop) {
  validate(input.plan);
  pruneColumns(input.plan);
  std::vector<std::pair<Table*, std::set<size_t>>> fields;
  for (const NodePtr& node : input.plan.shared) {
    if (node) collectScans(*node, input, fields);
  }
  collectScans(*input.plan.root, input, fields);

  const Stopwatch watch;
  MemoryBudget& budget = hostBudgetOf(device);
  for (const auto& [table, used] : fields) {
    // Segments cannot be evicted, so a query that needs all of that memory must not run meanwhile.
    const Admission::Turn turn(budget.admission(), 0, stop);
    table->load(std::vector(used.begin(), used.end()), device.threadPool(), stop, input.onLoad,
                &budget);
  }
  return watch.elapsedMs();
}

Engine::Engine(std::shared_ptr<ComputeDevice> device)
    : toolchain_(std::make_shared<Toolchain>(std::move(device))) {}

Engine::~Engine() = default;

ComputeDevice& Engine::device() const { return *toolchain_->device; }
Backend& Engine::backend() const { return *toolchain_->backend; }

std::shared_ptr<const PreparedQuery> Engine::prepare(QueryInput input, const StopToken& stop) {
  const Stopwatch watch;
  const double readMs = loadAndOptimize(input, device(), stop);
  return compileQuery(std::move(input), toolchain_, watch, readMs, stop);
}

std::string Engine::explain(QueryInput input, ExplainStage stage, int computeCapability,
                            const StopToken& stop) {
  if (computeCapability == 0 && stage == ExplainStage::Ptx && device().computeCapability() == 0) {
    computeCapability = kDefaultComputeCapability;
  }
  const bool offline = computeCapability != 0;
  const auto offlineBackend = offline ? makeOfflineCudaBackend(computeCapability) : nullptr;
  const Backend& backend = offline ? *offlineBackend : *toolchain_->backend;

  loadAndOptimize(input, device(), stop);
  Program program =
      generateFor(input, offline ? *makeCudaTarget() : *toolchain_->target, device(), stop);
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
    const auto emit = isIr ? &Backend::optimizedIr : &Backend::assembly;
    const std::string code = (backend.*emit)(std::move(*pipeline->ir));
    text += concat(isIr ? ";" : "//", " kernel ", ++number, ": ", title, '\n', code, '\n');
  }
  return text;
}

}  // namespace kiln
