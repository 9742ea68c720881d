#pragma once

#include <atomic>

#include "QueryEngine/Codegen/Program.h"
#include "QueryEngine/Execution/Prepare.h"
#include "QueryEngine/Storage/DeviceCache.h"
#include "QueryEngine/Target/Backend.h"

namespace kiln {

/// @param query  Its plan is optimised, and must outlive the result.
/// It changes the plan if that must delegate.
Program generateFor(QueryInput& query, const Target& target, const ComputeDevice& device,
                    const StopToken& stop);

/// An optimised plan with its kernels compiled. It holds no memory of the device. Thread-safe.
class Executable {
 public:
  /// Compiles kernels and, if they all fit, copies columns to the device, all in parallel.
  Executable(QueryInput query, const Toolchain& toolchain, const StopToken& stop);

  const QueryInput& query() const { return query_; }
  const Program& program() const { return program_; }
  ComputeDevice& device() const { return *device_; }
  /// Of a step that is a pipeline.
  TieredKernel& tiers(size_t step) const { return *kernels_[step]; }
  const PipelineKernel& kernel(size_t step) const { return kernels_[step]->code(); }
  /// Counts a run. From the second on, quick code is tuned: in the background if the rows are few.
  void noteRun(const StopToken& stop) const;
  /// With the names of its columns.
  std::string textOf(const Expr& expr) const;
  /// The slots whose memory is not needed after a step.
  const std::vector<Slot>& expiring(size_t step) const { return expiring_[step]; }
  /// How long the columns took to reach the device.
  double uploadMs() const { return uploadMs_; }

  /// The most working memory that its last run held; 0 before the first.
  uint64_t workingBytes() const { return workingBytes_; }
  void setWorkingBytes(uint64_t bytes) const { workingBytes_ = bytes; }

  /// What kernels read besides working memory.
  struct Inputs {
    struct Stored {
      ColumnUse use;
      uint64_t bytes = 0;         ///< Of a device's budget.
      bool atRandom = false;      ///< Some kernel reads other rows than those that it scans.
      bool keepsStrings = false;  ///< The address of a string may be used after its launch.
    };
    std::vector<Stored> columns;
    std::vector<RankIndexUse> rankIndexes;
    /// The slot of each of `Program::constants` starts as its offset in here.
    DeviceMemory constants;
    uint64_t otherBytes = 0;  ///< Of the last two.
  };
  const Inputs& inputs() const { return inputs_; }
  DeviceMemory constantsOnDevice(const StopToken& stop) const;

 private:
  void listInputs();
  void packConstants();
  void preload(const StopToken& stop);
  void planLifetimes();

  QueryInput query_;
  std::shared_ptr<ComputeDevice> device_;
  Program program_;
  std::vector<std::shared_ptr<TieredKernel>> kernels_;
  std::vector<std::vector<Slot>> expiring_;
  Backend::Tier tier_;
  Inputs inputs_;
  mutable DeviceCache constants_;
  mutable std::atomic<uint64_t> workingBytes_ = 0;
  mutable std::atomic<bool> hasRun_ = false;
  double uploadMs_ = 0;
};

/// Changes the plan so that DuckDB works out `call`. If false, the plan is of no use.
bool delegateIfAllowed(QueryInput& query, const Expr& call, const ComputeDevice& device);

}  // namespace kiln
