#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Plan/HostValues.h"
#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Storage/DictionaryEvaluator.h"
#include "QueryEngine/Storage/Table.h"
#include "kiln/ArrowAbi.h"
#include "kiln/Profile.h"

namespace kiln {

class Backend;
namespace bench {
struct QueryTraffic;
}

/// A query's rows: struct arrays of `arrowSchema(fields)` (QueryEngine/Arrow/ArrowExport.h).
struct ResultSet {
  std::vector<Field> fields;
  std::vector<Owned<ArrowArray>> batches;
  int gpu = -1;        ///< Where their buffers are; -1 for host memory.
  std::string notice;  ///< Why it ran on the CPU, if it was too large for the GPU.
};

/// How far a run has come, for other threads to read.
struct RunProgress {
  std::atomic<uint64_t> stepsDone{0};
  std::atomic<uint64_t> steps{0};
  std::atomic<uint64_t> rows{0};  ///< That kernels were launched for.
};

/// One pipeline, or one step of precompiled kernels, in one run.
struct PipelineProfile {
  std::string name;  ///< Its number, as `explain` gives it, and its source.
  uint64_t rows = 0;
  uint64_t bytes = 0;  ///< That it must read of its source.
  double ms = 0;
  PipelineKernel::Resources resources;
};

/// Calls `launch`, which queues a step's kernels, and returns their time.
using PipelineTimer = std::function<double(Queue& queue, FunctionRef<void()> launch)>;

/// What varies from one run of a query to the next.
struct RunRequest {
  /// By `parameterIndex`. Each is a value of its type, and not NULL.
  std::span<const Scalar> parameters;
  /// Makes the result exactly one batch, in the device's memory.
  bool onDevice = false;
  /// Keeps a large result in temporary files, as is done anyway when the host runs short.
  bool inFiles = false;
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

  /// What `Engine::prepare` spent on loading and copying columns, and on all the rest.
  virtual double loadMs() const = 0;
  virtual double compileMs() const = 0;
};

struct QueryInput {
  Plan plan;
  std::vector<TablePtr> tables;              ///< By `Scan::table`.
  DictionaryEvaluator* evaluator = nullptr;  ///< Optional; must outlive the prepared query.
  LoadObserver onLoad;
  /// Whether the calendar of TIMESTAMPTZ values is UTC's. Only then are their parts native.
  bool timeZoneIsUtc = true;
  UserFunctions functions;
  bool wideSums = false;  ///< See `CodegenOptions`.
  /// If given, the kernels count what they ask of memory, and each run leaves the outcome here.
  std::shared_ptr<bench::QueryTraffic> traffic;
};

/// Loads the columns that the plan uses, ahead of `Engine::prepare`, and returns the time it took.
double loadColumns(QueryInput& input, ComputeDevice& device, const StopToken& stop);

struct Toolchain;

enum class ExplainStage : uint8_t { Plan, Ir, Ptx };

/// Compiles plans for one device, and caches their kernels. Thread-safe.
class Engine {
 public:
  explicit Engine(std::shared_ptr<ComputeDevice> device);
  ~Engine();

  ComputeDevice& device() const;
  Backend& backend() const;

  /// Loads the columns that the plan uses, optimises it and compiles it.
  /// @throws UnsupportedError  Kiln has no code for part of it; the message names that part.
  std::shared_ptr<const PreparedQuery> prepare(QueryInput input, const StopToken& stop);

  /// The optimised plan with its pipelines, their optimised IR, or their PTX; in the last two, each
  /// kernel is a module that starts with a comment line "; kernel N: ..." or "// kernel N: ...".
  /// @param computeCapability  Such as 90 to generate code for that GPU, present or not. 0 means
  ///        this engine's device or, for PTX on the CPU, 90.
  std::string explain(QueryInput input, ExplainStage stage, int computeCapability,
                      const StopToken& stop);

 private:
  std::shared_ptr<Toolchain> toolchain_;
};

}  // namespace kiln
