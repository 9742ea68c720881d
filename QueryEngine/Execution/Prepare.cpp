#include "QueryEngine/Execution/Prepare.h"

#include <algorithm>
#include <set>

#include "QueryEngine/Execution/CompiledQuery.h"
#include "QueryEngine/Execution/Parts/FirstRows.h"
#include "QueryEngine/Execution/Profile/Explain.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

constexpr int kDefaultComputeCapability = 90;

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

UsedFields findUsedFields(QueryInput& input, ComputeDevice& device, const StopToken& stop) {
  validate(input.plan);
  pruneColumns(input.plan);
  scanFirstRowsOnly(input, device, stop);
  UsedFields fields;
  forEachNode(input.plan, [&](const Node& node) {
    const auto* scan = node.as<Scan>();
    if (scan == nullptr) return;
    Table* table = input.tables.at(scan->table).get();
    auto entry = std::ranges::find(fields, table, [](const auto& known) { return known.first; });
    if (entry == fields.end()) entry = fields.insert(entry, {table, {}});
    for (const Scan::Binding& binding : scan->columns) entry->second.insert(binding.field);
  });
  return fields;
}

void loadFields(const UsedFields& fields, const QueryInput& input, ComputeDevice& device,
                const StopToken& stop) {
  MemoryBudget& budget = hostBudgetOf(device);
  for (const auto& [table, used] : fields) {
    if (input.wavedTable && table == input.tables[*input.wavedTable].get()) continue;
    // Segments cannot be evicted, so a query that needs all of that memory must not run meanwhile.
    const Admission::Turn turn(budget.admission(), 0, stop);
    table->load(std::vector(used.begin(), used.end()), device.threadPool(), stop, input.onLoad,
                &budget, input.loadsOnHost ? nullptr : &device);
  }
}

double loadColumns(QueryInput& input, ComputeDevice& device, const StopToken& stop) {
  const Stopwatch watch;
  loadFields(findUsedFields(input, device, stop), input, device, stop);
  return watch.elapsedMs();
}

Toolchain::Toolchain(std::shared_ptr<ComputeDevice> device)
    : device(std::move(device)),
      target(makeTarget(*this->device)),
      backend(makeBackend(this->device)) {}

Toolchain::~Toolchain() = default;

std::shared_ptr<Toolchain> Toolchain::lastResort() {
  const std::scoped_lock lock(mutex_);
  if (!cpu_ && !worksInHostMemory(*device)) {
    cpu_ = std::make_shared<Toolchain>(openDevice(
        TargetKind::Cpu, 0, {device, &device->threadPool()}, hostBudgetOf(*device).use().limit));
  }
  return cpu_;
}

std::shared_ptr<const PreparedQuery> prepareQuery(QueryInput input,
                                                  std::shared_ptr<Toolchain> toolchain,
                                                  const StopToken& stop) {
  const Stopwatch watch;
  const double readMs = loadAndOptimize(input, *toolchain->device, stop);
  return compileQuery(std::move(input), std::move(toolchain), watch, readMs, stop);
}

std::string explainQuery(QueryInput input, const Toolchain& toolchain, ExplainStage stage,
                         int computeCapability, const StopToken& stop) {
  ComputeDevice& device = *toolchain.device;
  if (computeCapability == 0 && stage == ExplainStage::Ptx && device.computeCapability() == 0) {
    computeCapability = kDefaultComputeCapability;
  }
  const bool offline = computeCapability != 0;
  const auto offlineBackend = offline ? makeOfflineCudaBackend(computeCapability) : nullptr;
  const Backend& backend = offline ? *offlineBackend : *toolchain.backend;

  loadAndOptimize(input, device, stop);
  Program program = generateFor(
      input, offline ? *makeCudaTarget(computeCapability) : *toolchain.target, device, stop);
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
