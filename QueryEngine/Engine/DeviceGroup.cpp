#include "QueryEngine/Engine/DeviceGroup.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <ranges>
#include <thread>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Device/HostResources.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Split/Shuffle.h"
#include "QueryEngine/Split/TableShares.h"
#include "Shared/ForkGuard.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"
#include "kiln/Error.h"
#include "kiln/device/Device.h"

namespace kiln {

struct DeviceGroup::State {
  explicit State(const ComputeDevices& devices) : shares(devices.size()) {
    for (const auto& device : devices) engines.push_back(std::make_unique<Engine>(device));
  }

  std::vector<std::unique_ptr<Engine>> engines;
  TableShares shares;
};

namespace {

using Batches = std::vector<Owned<ArrowArray>>;

std::atomic<bool> splitsAtRandom = false;

/// Calls `work` for each of the first `count` devices at once. A failure stops the others.
void onDevices(size_t count, const StopToken& stop,
               FunctionRef<void(size_t, const StopToken&)> work) {
  StopToken together;
  const StopToken::Callback follow(stop, [&] { together.request(); });
  std::mutex mutex;
  std::exception_ptr failure;
  const auto attempt = [&](size_t device) {
    try {
      work(device, together);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
      together.request();
    }
  };
  {
    std::vector<std::jthread> others;
    for (size_t device = 1; device < count; ++device) others.emplace_back(attempt, device);
    attempt(0);
  }
  stop.check();
  if (failure) std::rethrow_exception(failure);
}

std::vector<std::string> namesOf(const std::vector<TablePtr>& tables) {
  std::vector<std::string> names;
  for (const TablePtr& table : tables) names.push_back(table->name());
  return names;
}

class StagedQuery final : public PreparedQuery {
 public:
  StagedQuery(std::shared_ptr<DeviceGroup::State> group, QueryInput input, const StopToken& stop)
      : group_(std::move(group)), input_(std::move(input)) {
    const Stopwatch watch;
    loadMs_ = loadColumns(input_, group_->engines[0]->device(), stop);
    optimize(input_.plan, input_.tables);
    SplitOptions options{.shares = devices()};
    for (size_t table = 0; table < input_.tables.size(); ++table) {
      auto [cut, shares] =
          group_->shares.of(input_.tables[table], scannedFields(input_.plan, table));
      options.cuts.push_back(std::move(cut));
      shares_.push_back(std::move(shares));
    }
    if (splitsAtRandom) {
      options.randomSeed = std::hash<std::string>{}(describe(input_.plan, namesOf(input_.tables)));
    }
    stages_ = splitPlan(input_.plan, input_.tables, options);
    compileMs_ = watch.elapsedMs() - loadMs_;
  }

  /// Compiles the stages that read only stored tables.
  void compile(const StopToken& stop) {
    const Stopwatch watch;
    for (const Stage& stage : stages_) {
      auto& compiled = compiled_.emplace_back();
      if (std::ranges::count(stage.inputs, StageInput::Kind::Exchange, &StageInput::kind)) continue;
      compiled.resize(width(stage));
      onDevices(width(stage), stop, [&](size_t device, const StopToken& own) {
        compiled[device] = prepare(stage, device, {}, own);
      });
    }
    compileMs_ += watch.elapsedMs();
  }

  ResultSet run(const StopToken& stop, const RunRequest& request) const override {
    if (request.pipelines) throw UnsupportedError("Kiln measures pipelines on one device only");
    if (request.onDevice) throw UnsupportedError("Kiln cannot leave a result on several devices");
    return runStages(stop, nullptr);
  }

  std::string analyze(const StopToken& stop) const override {
    runStages(stop, nullptr);  // So that the figures are a hot run's.
    std::string report;
    runStages(stop, &report);
    return concat(description(), '\n', report);
  }

  std::string description() const { return describe(stages_, namesOf(input_.tables)); }
  double loadMs() const override { return loadMs_; }
  double compileMs() const override { return compileMs_; }

 private:
  /// By stage and device.
  using Received = std::vector<std::vector<TablePtr>>;

  size_t devices() const { return group_->engines.size(); }
  size_t width(const Stage& stage) const { return stage.everywhere ? devices() : 1; }

  std::shared_ptr<const PreparedQuery> prepare(const Stage& stage, size_t device,
                                               const Received& received,
                                               const StopToken& stop) const {
    QueryInput input{.plan = clonePlan(stage.plan),
                     .evaluator = input_.evaluator,
                     .timeZoneIsUtc = input_.timeZoneIsUtc,
                     .functions = input_.functions};
    for (const auto& [kind, index] : stage.inputs) {
      if (kind == StageInput::Kind::Whole) {
        input.tables.push_back(input_.tables[index]);
      } else {
        input.tables.push_back(
            (kind == StageInput::Kind::Share ? shares_ : received)[index][device]);
      }
    }
    return group_->engines[device]->prepare(std::move(input), stop);
  }

  /// Returns the rows for each device; if all get the same, just once.
  std::vector<Batches> runStage(size_t index, const Received& received,
                                const StopToken& stop) const {
    const Stage& stage = stages_[index];
    const bool staysApart = stage.delivery == Delivery::Shuffle || stage.delivery == Delivery::Keep;
    std::vector<std::vector<Batches>> sent(width(stage));
    onDevices(width(stage), stop, [&](size_t device, const StopToken& own) {
      const auto& compiled = compiled_[index];
      const auto query =
          compiled.empty() ? prepare(stage, device, received, own) : compiled[device];
      Batches rows = query->run(own).batches;
      if (stage.delivery == Delivery::Shuffle) {
        ThreadPool& pool = group_->engines[device]->device().threadPool();
        sent[device] = shuffle(stage.fields(), std::move(rows), devices(), pool);
      } else {
        sent[device].resize(staysApart ? device + 1 : 1);
        sent[device].back() = std::move(rows);
      }
    });
    std::vector<Batches> arrived(staysApart ? devices() : 1);
    for (std::vector<Batches>& pieces : sent) {
      for (size_t to = 0; to < pieces.size(); ++to) {
        std::ranges::move(pieces[to], std::back_inserter(arrived[to]));
      }
    }
    return arrived;
  }

  ResultSet runStages(const StopToken& stop, std::string* report) const {
    Received received;
    for (size_t index = 0;; ++index) {
      const Stopwatch watch;
      std::vector<Batches> arrived = runStage(index, received, stop);
      if (report != nullptr) {
        int64_t rows = 0;
        for (const auto& batch : std::views::join(arrived)) rows += batch->length;
        *report += concat("Stage ", index + 1, ": ", rows, " rows, ",
                          formatFixed(watch.elapsedMs(), 3), " ms\n");
      }
      const std::vector<Field> fields = stages_[index].fields();
      if (index + 1 == stages_.size()) return {fields, std::move(arrived[0])};

      std::vector<TablePtr>& tables = received.emplace_back();
      for (Batches& rows : arrived) {
        tables.push_back(std::make_shared<Table>(
            concat("stage ", index + 1),
            std::make_shared<ArrowSource>(arrowSchema(fields), std::move(rows), fields)));
      }
      tables.resize(devices(), TablePtr(tables[0]));
    }
  }

  std::shared_ptr<DeviceGroup::State> group_;
  QueryInput input_;
  std::vector<std::vector<TablePtr>> shares_;  ///< By table and device.
  std::vector<Stage> stages_;
  std::vector<std::vector<std::shared_ptr<const PreparedQuery>>> compiled_;  ///< Like `Received`.
  double loadMs_ = 0;
  double compileMs_ = 0;
};

std::vector<std::string> expandTarget(const std::string& target) {
  std::vector<std::string> targets;
  if (target == "gpu:all") {
    // With none, opening the first says why.
    const size_t count = whyUnavailable(TargetKind::Cuda) ? 1 : device::listGpus().size();
    for (size_t i = 0; i < count; ++i) targets.push_back(concat("gpu:", i));
    return targets;
  }
  for (const auto part : std::views::split(target, ','))
    targets.emplace_back(part.begin(), part.end());
  // Their maths functions differ in the last bits, and rows that all compute must be the same.
  const auto all = [&](std::string_view kind) {
    return std::ranges::all_of(targets, [&](const auto& one) { return one.starts_with(kind); });
  };
  if (!all("gpu") && !all("cpu")) {
    throw InputError(concat("The target '", target, "' must list only GPUs, as in gpu:0,gpu:1"));
  }
  return targets;
}

}  // namespace

std::unique_ptr<DeviceGroup> DeviceGroup::open(const SessionOptions& options,
                                               const std::shared_ptr<ThreadPool>& pool) {
  if (options.target != "gpu:all" && options.target.find(',') == std::string::npos) return nullptr;
  noteFirstUse();
  ComputeDevices devices;
  for (const std::string& target : expandTarget(options.target)) {
    devices.push_back(openDevice(findTarget(target, pool), pool, options.memoryLimitBytes, {}));
  }
  return std::make_unique<DeviceGroup>(devices);
}

std::shared_ptr<ComputeDevice> DeviceGroup::first() const {
  return state_->engines[0]->device().shared_from_this();
}

DeviceGroup::DeviceGroup(const ComputeDevices& devices)
    : state_(std::make_shared<State>(devices)) {}

void DeviceGroup::splitAtRandom() { splitsAtRandom = true; }

std::string DeviceGroup::name() const {
  return join(state_->engines, ", ", [](const auto& engine) { return engine->device().name(); });
}

uint64_t DeviceGroup::peakMemoryBytes() const {
  uint64_t peak = 0;
  for (const auto& engine : state_->engines)
    peak = std::max(peak, engine->device().memoryUse().peak);
  return peak;
}

std::shared_ptr<const PreparedQuery> DeviceGroup::prepare(QueryInput input, const StopToken& stop) {
  if (state_->engines.size() == 1) return state_->engines[0]->prepare(std::move(input), stop);
  if (input.traffic) throw UnsupportedError("Kiln counts traffic on one device only");
  const auto query = std::make_shared<StagedQuery>(state_, std::move(input), stop);
  query->compile(stop);
  return query;
}

std::string DeviceGroup::explain(QueryInput input, const StopToken& stop) {
  return StagedQuery(state_, std::move(input), stop).description();
}

}  // namespace kiln
