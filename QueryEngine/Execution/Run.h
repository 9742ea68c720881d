#pragma once

#include "QueryEngine/Execution/Memory/Residency.h"
#include "QueryEngine/Execution/PreparedQuery.h"
#include "kiln/Error.h"

namespace kiln {

/// The query must be compiled again with other `QueryInput::floatSums`.
struct SumInDoubtError : UnsupportedError {
  explicit SumInDoubtError(FloatSums needed)
      : UnsupportedError("The last bit of a float sum is in doubt"), needed(needed) {}
  FloatSums needed;
};

/// What one step did in one run.
struct StepProfile {
  uint64_t rowsIn = 0;
  uint64_t rowsOut = 0;
  uint64_t streamedBytes = 0;  ///< From the host, over all attempts.
  unsigned groups = 0;
  unsigned attempts = 0;
  double setUpMs = 0;   ///< Allocating and clearing its sinks.
  double kernelMs = 0;  ///< Over all attempts.
};

/// One run of a program. It queues steps, and waits only where the host needs a size.
class Run {
 public:
  /// @param profiling  Times each step, which slows the run a little.
  Run(const Executable& executable, BoundInputs inputs, const StopToken& stop, RunRequest request,
      bool profiling);

  Frame& frame() { return frame_; }

  /// Gives up on a step that sets `Frame::Range::tooMany`.
  /// @throws ShortageError
  StepProfile runStep(size_t index);
  /// Frees what no later step uses.
  void releaseAfter(size_t index);
  /// The result, once the last step is queued.
  ResultSet finish();

 private:
  void sayingWhatIsShort(size_t step, FunctionRef<void()> work);
  double timed(FunctionRef<void()> work);
  double timedKernels(FunctionRef<void()> work);
  /// Runs a pipeline once. False if a sink was too small, and has been given more room.
  bool attempt(const Pipeline& pipeline, TieredKernel& kernel, StepProfile& profile);
  void launchAll(const Pipeline& pipeline, TieredKernel& kernel, size_t firstCounter,
                 StepProfile& profile);
  /// The position of `count` counters that are zero.
  size_t takeCounters(size_t count);
  void setArguments(const Pipeline& pipeline, size_t firstCounter);
  /// Waits for the kernels so far, and throws if one failed.
  void settle();

  const Executable& executable_;
  const Program& program_;
  const BoundInputs inputs_;
  std::unique_ptr<Queue> queue_;
  Frame frame_;
  const RunRequest request_;
  bool profiling_;

  ControlBlock control_{};  ///< As last read.
  bool pending_ = false;    ///< Whether kernels were queued since.
  size_t step_ = 0;
  size_t nextCounter_ = 0;
  std::vector<uint64_t> arguments_;
  DeviceMemory spilled_;
};

/// Runs all steps in order.
/// @param profile  If given, gets an entry for each step.
/// @throws ShortageError
ResultSet runProgram(const Executable& executable, BoundInputs inputs, const StopToken& stop,
                     const RunRequest& request, std::vector<StepProfile>* profile);

}  // namespace kiln
