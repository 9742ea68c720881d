#pragma once

#include "QueryEngine/Engine/DeferredGpu.h"
#include "QueryEngine/Engine/PlanCache.h"
#include "QueryEngine/Engine/RunningCalls.h"
#include "QueryEngine/Execution/Parts/Waves.h"
#include "kiln/Error.h"
#include "kiln/Runtime.h"

namespace kiln {

class MemoryBudget;

/// The devices, tables, compiled queries and running calls behind a runtime, its sessions or a
/// cluster's worker. With the target "auto" it begins on the CPU, moves to a GPU once there is
/// enough work, and returns if that GPU is lost. Thread-safe.
class Engine {
 public:
  /// @param hostLimitBytes  Bounds the host's memory too, unless 0.
  /// @throws InputError, DeviceError
  explicit Engine(RuntimeOptions options, uint64_t hostLimitBytes = 0);

  ThreadPool& threads() const { return *threads_; }
  const std::string& timeZone() const { return options_.timeZone; }
  Registry& registry() { return registry_; }
  RunningCalls& calls() { return calls_; }
  /// What columns may take of the host's memory.
  MemoryBudget& hostBudget() const;
  /// Bounds that, and on the CPU working memory too, below what the options allow.
  void limitHost(uint64_t bytes);
  /// What the options allow of the host's memory; 0 if they set no limit on it.
  uint64_t optionalHostLimit() const;

  std::shared_ptr<DeviceGroup> devices() const;
  /// The same, once "auto" has moved to a GPU if there is one.
  std::shared_ptr<DeviceGroup> settledDevices(const StopToken& stop);

  /// Says that a file of this size may be read soon.
  void expectFile(uint64_t bytes) { gpu_.noteFile(bytes); }

  /// Loads the columns that the plan uses, and compiles it for the devices that should run it.
  ReadyQuery prepare(QueryInput input, const StopToken& stop);
  /// The same in steps. The first starts the GPU of "auto" if the query is worth it, and the last
  /// reads no source.
  /// @param taker  If given, a table may be left to `runInWaves`; see `QueryInput::wavedTable`.
  UsedFields survey(QueryInput& input, const StopToken& stop, std::optional<Taker> taker = {});
  void load(QueryInput& input, const UsedFields& used, ReadyQuery& ready, const StopToken& stop);
  void compile(QueryInput input, ReadyQuery& ready, const StopToken& stop);
  ResultSet run(const ReadyQuery& ready, const StopToken& stop, const RunRequest& request);

  /// Calls `work`, which prepares and runs a query; and once more if that has lost "auto" its GPU.
  /// @param onDevice  The rows are to stay on the device.
  template <typename Work>
  auto onAnyDevice(bool onDevice, const StopToken& stop, const Work& work) {
    const std::shared_ptr<DeviceGroup> before = beginCall(onDevice, stop);
    try {
      return work();
    } catch (const std::bad_alloc&) {
      throw OutOfMemoryError("Out of memory on the host");
    } catch (const DeviceError& error) {
      if (!leaveIfBroken(before, error)) throw;
    }
    return work();
  }
  /// For a query that comes again: waits for the GPU if that is worth it, and says if it has.
  bool leavesForGpu(const ReadyQuery& repeated, const StopToken& stop);

 private:
  bool choosesDevice() const;
  void demandGpuIfWorthIt(const QueryInput& input, const UsedFields& used);
  std::shared_ptr<DeviceGroup> open(const std::string& target) const;
  std::shared_ptr<DeviceGroup> beginCall(bool onDevice, const StopToken& stop);
  bool leaveIfBroken(std::shared_ptr<DeviceGroup> used, const DeviceError& error);
  void moveTo(std::shared_ptr<DeviceGroup> other, std::unique_lock<std::mutex> lock);

  /// First, so that it goes after the columns, whose memory the host's pool would else keep.
  struct PoolTrim {
    ~PoolTrim();
  } poolTrim_;
  const RuntimeOptions options_;
  const uint64_t hostLimitBytes_;
  const std::shared_ptr<ThreadPool> threads_;
  const std::shared_ptr<MemoryBudget> hostBudget_;  ///< Of GPUs.
  std::atomic<uint64_t> loweredHostBytes_ = UINT64_MAX;
  mutable std::mutex mutex_;
  std::shared_ptr<DeviceGroup> devices_;
  DeferredGpu gpu_;
  Registry registry_;
  RunningCalls calls_;
};

}  // namespace kiln
