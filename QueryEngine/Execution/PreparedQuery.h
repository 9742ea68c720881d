#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Codegen/FloatSums.h"
#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Storage/ForeignEvaluator.h"
#include "QueryEngine/Storage/Table.h"
#include "kiln/ArrowAbi.h"
#include "kiln/Profile.h"

namespace kiln {

namespace bench {
struct QueryTraffic;
}

/// A query's rows: struct arrays of `arrowSchema(fields)` (QueryEngine/Arrow/ArrowExport.h).
struct ResultSet {
  std::vector<Field> fields;
  std::vector<Owned<ArrowArray>> batches;
  int gpu = -1;                        ///< Where their buffers are; -1 for host memory.
  std::string notice;                  ///< Why it ran on the CPU, if it was too large for the GPU.
  std::vector<std::string> delegated;  ///< See `Result`.
  /// Set if `batches` are only the first. The query and the run's `StopToken` must outlive it.
  MoreBatches more;
  std::optional<uint64_t> totalRows;  ///< With `more`, if that is known already.
};

/// How far a run has come, for other threads to read.
struct RunProgress {
  std::atomic<uint64_t> stepsDone{0};
  std::atomic<uint64_t> steps{0};
  std::atomic<uint64_t> rows{0};  ///< That kernels were launched for.
  /// Of a run that repeats its steps for ranges or waves of one source; 0 where that is not known.
  std::atomic<uint64_t> sourceRowsDone{0};
  std::atomic<uint64_t> sourceRows{0};
};

/// One pipeline, or one step of precompiled kernels, in one run.
struct PipelineProfile {
  std::string name;  ///< Its number, as `explain` gives it, and its source.
  uint64_t rows = 0;
  uint64_t bytes = 0;  ///< That it must read of its source.
  double ms = 0;
  PipelineKernel::Resources resources;
  size_t step = 0;  ///< As the timer was told.
};

/// Calls `launch`, which queues a step's kernels, and returns their time.
using PipelineTimer = std::function<double(Queue& queue, size_t step, FunctionRef<void()> launch)>;

/// What varies from one run of a query to the next.
struct RunRequest {
  /// By `parameterIndex`. Each is a value of its type, and not NULL.
  std::span<const Scalar> parameters;
  /// Makes the result exactly one batch, in the device's memory.
  bool onDevice = false;
  /// Keeps a large result in temporary files, as is done anyway when the host runs short.
  bool inFiles = false;
  /// Computes the result a range of rows at a time, so that it is never whole on the device too.
  bool byRanges = false;
  /// That, and lets the run return with its first rows; see `ResultSet::more`. No query starts
  /// again then.
  bool streams = false;
  RunProgress* progress = nullptr;
  /// If given, gets an entry for each step that has a description, which slows the run a little.
  std::vector<Profile::Step>* steps = nullptr;
  /// The same for the benchmark harness, with the kernels timed by `timer`.
  std::vector<PipelineProfile>* pipelines = nullptr;
  PipelineTimer timer;
};

/// A compiled plan. It holds the columns it reads. Concurrent runs are safe.
class PreparedQuery {
 public:
  virtual ~PreparedQuery() = default;

  /// @throws ExecutionError, InterruptedError, DeviceError  The query can run again.
  virtual ResultSet run(const StopToken& stop, const RunRequest& request = {}) const = 0;

  /// Runs the query, and describes each pipeline with its rows and times.
  virtual std::string analyze(const StopToken& stop) const = 0;

  /// What `prepareQuery` spent on loading and copying columns, and on all the rest.
  virtual double loadMs() const = 0;
  virtual double compileMs() const = 0;
};

struct QueryInput {
  Plan plan;
  std::vector<TablePtr> tables;           ///< By `Scan::table`.
  ForeignEvaluator* evaluator = nullptr;  ///< Optional; must outlive the prepared query.
  Delegation delegation = Delegation::Lookups;
  LoadObserver onLoad;
  /// In which TIMESTAMPTZ values have their dates; empty for a calendar that is not the Gregorian.
  std::string timeZone = "UTC";
  UserFunctions functions;
  /// Nobody has said that it will run again, so over few rows it is worth only a quick compile.
  bool mayRunOnce = false;
  bool mayFallBack = false;          ///< See `CodegenOptions`.
  bool loadsOnHost = false;          ///< Its columns are to be cut up for several devices.
  std::optional<size_t> wavedTable;  ///< It is not loaded, but read by `runInWaves`.
  FloatSums floatSums = FloatSums::Scaled;
  /// If given, the kernels count what they ask of memory, and each run leaves the outcome here.
  std::shared_ptr<bench::QueryTraffic> traffic;
};

}  // namespace kiln
