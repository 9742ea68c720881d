#include "QueryEngine/Engine/DeviceGroup.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <ranges>
#include <set>
#include <thread>

#include "QueryEngine/Arrow/ArrowExport.h"
#include "QueryEngine/Optimizer/Optimizer.h"
#include "QueryEngine/Plan/PlanDocument.h"
#include "QueryEngine/Readers/ArrowSource.h"
#include "QueryEngine/Split/Shuffle.h"
#include "Shared/Stopwatch.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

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
  StagedQuery(std::shared_ptr<DeviceGroup> group, QueryInput input, const StopToken& stop)
      : group_(std::move(group)), input_(std::move(input)) {
    const Stopwatch watch;
    input_.loadsOnHost = true;
    loadMs_ = loadColumns(input_, group_->first(), stop);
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

  size_t devices() const { return group_->toolchains.size(); }
  size_t width(const Stage& stage) const { return stage.everywhere ? devices() : 1; }

  std::shared_ptr<const PreparedQuery> prepare(const Stage& stage, size_t device,
                                               const Received& received,
                                               const StopToken& stop) const {
    QueryInput input{.plan = clonePlan(stage.plan),
                     .evaluator = input_.evaluator,
                     // One stage cannot tell what the whole query would gain by falling back.
                     .delegation = input_.delegation == Delegation::IfCheaper ? Delegation::Anything
                                                                              : input_.delegation,
                     .timeZone = input_.timeZone,
                     .functions = input_.functions};
    for (const auto& [kind, index] : stage.inputs) {
      if (kind == StageInput::Kind::Whole) {
        input.tables.push_back(input_.tables[index]);
      } else {
        input.tables.push_back(
            (kind == StageInput::Kind::Share ? shares_ : received)[index][device]);
      }
    }
    return prepareQuery(std::move(input), group_->toolchains[device], stop);
  }

  /// Returns the rows for each device; if all get the same, just once.
  std::vector<Batches> runStage(size_t index, const Received& received,
                                std::set<std::string>& delegated, const StopToken& stop) const {
    const Stage& stage = stages_[index];
    const bool staysApart = stage.delivery == Delivery::Shuffle || stage.delivery == Delivery::Keep;
    std::vector<std::vector<Batches>> sent(width(stage));
    std::vector<std::vector<std::string>> parts(width(stage));
    onDevices(width(stage), stop, [&](size_t device, const StopToken& own) {
      const auto& compiled = compiled_[index];
      const auto query =
          compiled.empty() ? prepare(stage, device, received, own) : compiled[device];
      ResultSet result = query->run(own);
      Batches rows = std::move(result.batches);
      parts[device] = std::move(result.delegated);
      if (stage.delivery == Delivery::Shuffle) {
        ThreadPool& pool = group_->first().threadPool();
        sent[device] = shuffle(stage.fields(), std::move(rows), devices(), pool);
      } else {
        sent[device].resize(staysApart ? device + 1 : 1);
        sent[device].back() = std::move(rows);
      }
    });
    for (const std::string& part : std::views::join(parts)) delegated.insert(part);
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
    std::set<std::string> delegated;
    for (size_t index = 0;; ++index) {
      const Stopwatch watch;
      std::vector<Batches> arrived = runStage(index, received, delegated, stop);
      if (report != nullptr) {
        int64_t rows = 0;
        for (const auto& batch : std::views::join(arrived)) rows += batch->length;
        *report += concat("Stage ", index + 1, ": ", rows, " rows, ",
                          formatFixed(watch.elapsedMs(), 3), " ms\n");
      }
      const std::vector<Field> fields = stages_[index].fields();
      if (index + 1 == stages_.size()) {
        return {.fields = fields,
                .batches = std::move(arrived[0]),
                .delegated = {delegated.begin(), delegated.end()}};
      }

      std::vector<TablePtr>& tables = received.emplace_back();
      for (Batches& rows : arrived) {
        tables.push_back(std::make_shared<Table>(
            concat("stage ", index + 1),
            std::make_shared<ArrowSource>(arrowSchema(fields), std::move(rows), fields)));
      }
      tables.resize(devices(), TablePtr(tables[0]));
    }
  }

  std::shared_ptr<DeviceGroup> group_;
  QueryInput input_;
  std::vector<std::vector<TablePtr>> shares_;  ///< By table and device.
  std::vector<Stage> stages_;
  std::vector<std::vector<std::shared_ptr<const PreparedQuery>>> compiled_;  ///< Like `Received`.
  double loadMs_ = 0;
  double compileMs_ = 0;
};

}  // namespace

DeviceGroup::DeviceGroup(const std::vector<std::shared_ptr<ComputeDevice>>& devices)
    : name(join(devices, ", ", [](const auto& device) { return device->name(); })),
      shares(devices.size()) {
  for (const auto& device : devices) toolchains.push_back(std::make_shared<Toolchain>(device));
}

void DeviceGroup::splitAtRandom() { splitsAtRandom = true; }

uint64_t DeviceGroup::peakMemoryBytes() const {
  uint64_t peak = 0;
  for (const auto& toolchain : toolchains)
    peak = std::max(peak, toolchain->device->memoryUse().peak);
  return peak;
}

std::shared_ptr<const PreparedQuery> DeviceGroup::prepare(QueryInput input, const StopToken& stop) {
  if (toolchains.size() == 1) return prepareQuery(std::move(input), toolchains[0], stop);
  if (input.traffic) throw UnsupportedError("Kiln counts traffic on one device only");
  const auto query = std::make_shared<StagedQuery>(shared_from_this(), std::move(input), stop);
  query->compile(stop);
  return query;
}

std::string DeviceGroup::explain(QueryInput input, ExplainStage stage, int computeCapability,
                                 const StopToken& stop) {
  if (toolchains.size() > 1 && stage == ExplainStage::Plan) {
    return StagedQuery(shared_from_this(), std::move(input), stop).description();
  }
  return explainQuery(std::move(input), *toolchains[0], stage, computeCapability, stop);
}

}  // namespace kiln
