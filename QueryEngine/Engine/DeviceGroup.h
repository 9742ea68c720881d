#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/Execution/Prepare.h"
#include "QueryEngine/Split/TableShares.h"

namespace kiln {

/// The devices that run a plan together. Where there are several, each holds a share of every
/// table. Thread-safe.
class DeviceGroup : public std::enable_shared_from_this<DeviceGroup> {
 public:
  explicit DeviceGroup(const std::vector<std::shared_ptr<ComputeDevice>>& devices);

  /// For tests only: from now on every group takes, of the splits that are right, a random one.
  static void splitAtRandom();

  ComputeDevice& first() const { return *toolchains[0]->device; }
  /// Of the device that was fullest.
  uint64_t peakMemoryBytes() const;

  /// As `prepareQuery`, but a stage that reads others is compiled when it runs.
  std::shared_ptr<const PreparedQuery> prepare(QueryInput input, const StopToken& stop);
  /// As `explainQuery`, but the plan of several devices is their stages.
  std::string explain(QueryInput input, ExplainStage stage, int computeCapability,
                      const StopToken& stop);

  std::vector<std::shared_ptr<Toolchain>> toolchains;
  std::string name;
  TableShares shares;
  std::atomic<bool> isRetired = false;  ///< Its engine has moved on to another.
};

}  // namespace kiln
