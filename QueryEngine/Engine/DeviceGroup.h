#pragma once

#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/Execution/Engine.h"
#include "kiln/Session.h"

namespace kiln {

using ComputeDevices = std::vector<std::shared_ptr<ComputeDevice>>;

/// Runs plans on several devices, each of which holds a share of every table. Thread-safe.
class DeviceGroup {
 public:
  explicit DeviceGroup(const ComputeDevices& devices);

  /// Null unless the target is a list such as "gpu:0,gpu:1", or "gpu:all".
  /// @throws InputError, DeviceError
  static std::unique_ptr<DeviceGroup> open(const SessionOptions& options,
                                           const std::shared_ptr<ThreadPool>& pool);

  /// For tests only: from now on every group takes, of the splits that are right, a random one.
  static void splitAtRandom();

  std::shared_ptr<ComputeDevice> first() const;
  std::string name() const;
  /// Of the device that was fullest.
  uint64_t peakMemoryBytes() const;

  /// As `Engine::prepare`, but a stage that reads others is compiled when it runs.
  std::shared_ptr<const PreparedQuery> prepare(QueryInput input, const StopToken& stop);

  /// The stages and their plans.
  std::string explain(QueryInput input, const StopToken& stop);

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace kiln
