#include "QueryEngine/Execution/CompiledQuery.h"

#include <algorithm>

#include "QueryEngine/Codegen/SqlValues/Evaluate.h"
#include "QueryEngine/Device/LaunchLimit.h"
#include "QueryEngine/Execution/Memory/BudgetedRun.h"
#include "QueryEngine/Execution/Parts/PartRunner.h"
#include "QueryEngine/Execution/Parts/PlanPlace.h"
#include "QueryEngine/Execution/Profile/Explain.h"
#include "QueryEngine/Execution/Run.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

std::vector<std::string> describeDelegated(const Executable& executable) {
  std::vector<std::string> texts;
  for (const auto& [expr, isLookup] : executable.program().delegated) {
    std::string text = executable.textOf(*expr) + (isLookup ? ", once for each value" : "");
    if (std::ranges::count(texts, text) == 0) texts.push_back(std::move(text));
  }
  return texts;
}

class CompiledQuery final : public PreparedQuery {
 public:
  CompiledQuery(QueryInput query, std::shared_ptr<Toolchain> toolchain, const Stopwatch& sinceStart,
                double readMs, const StopToken& stop)
      : toolchain_(std::move(toolchain)),
        executable_(std::move(query), *toolchain_, stop),
        delegated_(describeDelegated(executable_)),
        loadMs_(readMs + executable_.uploadMs()),
        compileMs_(sinceStart.elapsedMs() - loadMs_) {}

  ResultSet run(const StopToken& stop, const RunRequest& request) const override {
    if (const auto delegating = known(delegating_)) return delegating->run(stop, request);
    if (const auto wide = known(wideSums_)) return wide->run(stop, request);
    Report report;
    const bool profiling = request.steps != nullptr || request.pipelines != nullptr;
    ResultSet result;
    try {
      result = run(stop, request, profiling, report);
    } catch (const SumInDoubtError& doubt) {
      const auto widen = [&](QueryInput& query) { query.floatSums = doubt.needed; };
      return variant(wideSums_, widen, stop)->run(stop, request);
    } catch (const ShortageError& error) {
      // A list for some aggregates, and delegated rows, take memory that DuckDB alone would not.
      const QueryInput& query = executable_.query();
      const auto isNested = [](const Field& column) { return column.type.isNested(); };
      const bool isOwnFault =
          std::ranges::any_of(query.plan.columns, isNested) ||
          !std::ranges::all_of(executable_.program().delegated, &Program::Delegated::isLookup);
      if (!query.mayFallBack || !isOwnFault) throw;
      throw UnsupportedError(error.what());
    } catch (const LongKernelError& error) {
      if (request.onDevice) throw;
      report.steps.clear();
      result = runInParts(executable_.query(), nullptr, *toolchain_->lastResort(), stop, request,
                          report.parts);
      result.notice = concat("ran on the CPU. ", error.what());
    } catch (const LackingCall& refused) {
      const auto change = [&](QueryInput& query) {
        if (!delegateIfAllowed(query, *refused.call, executable_.device())) throw refused;
      };
      return variant(delegating_, change, stop)->run(stop, request);
    }
    result.delegated.insert(result.delegated.begin(), delegated_.begin(), delegated_.end());
    if (request.pipelines != nullptr) {
      *request.pipelines = pipelineProfiles(executable_, report.steps);
    }
    if (request.steps != nullptr) reportSteps(executable_.program(), report.steps, *request.steps);
    return result;
  }

  std::string analyze(const StopToken& stop) const override {
    run(stop, {});  // Fills the memory pool, so that the figures are a hot run's.
    if (const auto delegating = known(delegating_)) return delegating->analyze(stop);
    if (const auto wide = known(wideSums_)) return wide->analyze(stop);
    Report report;
    const Stopwatch watch;
    const ResultSet result = run(stop, {}, true, report);
    if (report.parts.empty()) return describeRun(executable_, report.steps, watch.elapsedMs());
    return concat(describeSteps(executable_.program()), "Too large for the memory limit:\n",
                  report.parts, "Total: ", formatFixed(watch.elapsedMs(), 3), " ms\n");
  }

  double loadMs() const override { return loadMs_; }
  double compileMs() const override { return compileMs_; }

 private:
  struct Report {
    std::vector<StepProfile> steps;  ///< Of a whole run.
    std::string parts;
  };

  ResultSet run(const StopToken& stop, const RunRequest& request, bool profiling,
                Report& report) const {
    std::optional<ShortageError> shortage = knownShortage(request);
    try {
      if (!shortage) {
        return runWithinBudget(executable_, stop, request, profiling ? &report.steps : nullptr);
      }
    } catch (const ShortageError& error) {
      shortage = error;
      report.steps.clear();
      remember(error, request);
    }
    try {
      return runInParts(executable_.query(), &*shortage, *toolchain_, stop, request, report.parts);
    } catch (const ShortageError& error) {
      const std::shared_ptr<Toolchain> cpu = request.onDevice ? nullptr : toolchain_->lastResort();
      if (!cpu) throw;
      report.parts += concat("  Ran on ", cpu->device->name(), '\n');
      ResultSet result =
          runInParts(executable_.query(), nullptr, *cpu, stop, request, report.parts);
      result.notice = concat("ran on the CPU. ", error.what());
      return result;
    }
  }

  using Variant = std::shared_ptr<const PreparedQuery>;

  Variant known(const Variant& kept) const {
    const std::scoped_lock lock(mutex_);
    return kept;
  }

  /// The query, compiled again after a `change`.
  Variant variant(Variant& kept, FunctionRef<void(QueryInput&)> change,
                  const StopToken& stop) const {
    if (Variant found = known(kept)) return found;
    QueryInput query = copyOf(executable_.query());
    query.delegation = executable_.query().delegation;
    change(query);
    Variant compiled = compileQuery(std::move(query), toolchain_, Stopwatch(), 0, stop);
    const std::scoped_lock lock(mutex_);
    return kept = std::move(compiled);
  }

  std::optional<ShortageError> knownShortage(const RunRequest& request) const {
    const std::scoped_lock lock(mutex_);
    return request.onDevice ? std::nullopt : shortage_;
  }

  /// Saves later runs an attempt that must fail.
  void remember(const ShortageError& shortage, const RunRequest& request) const {
    const bool lasting = shortage.workingBytes > executable_.device().memoryUse().limit;
    if (!lasting || request.onDevice || !request.parameters.empty()) return;
    const std::scoped_lock lock(mutex_);
    shortage_ = shortage;
  }

  std::shared_ptr<Toolchain> toolchain_;
  Executable executable_;
  const std::vector<std::string> delegated_;
  double loadMs_;
  double compileMs_;
  mutable std::mutex mutex_;
  mutable std::optional<ShortageError> shortage_;
  mutable Variant wideSums_;
  mutable Variant delegating_;  ///< Once a kernel has refused a value.
};

}  // namespace

std::shared_ptr<const PreparedQuery> compileQuery(QueryInput query,
                                                  std::shared_ptr<Toolchain> toolchain,
                                                  const Stopwatch& sinceStart, double readMs,
                                                  const StopToken& stop) {
  return std::make_shared<CompiledQuery>(std::move(query), std::move(toolchain), sinceStart, readMs,
                                         stop);
}

}  // namespace kiln
