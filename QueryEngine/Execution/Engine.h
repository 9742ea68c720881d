#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "QueryEngine/Device/Device.h"
#include "QueryEngine/Plan/Plan.h"
#include "QueryEngine/Storage/DictionaryEvaluator.h"
#include "QueryEngine/Storage/Table.h"
#include "kiln/ArrowAbi.h"

namespace kiln {

/// A query's rows on the host: struct arrays of `arrowSchema(fields)` (Shared/ArrowExport.h).
struct ResultSet {
  std::vector<Field> fields;
  std::vector<Owned<ArrowArray>> batches;
};

/// A compiled plan. It holds the columns it reads. Concurrent runs are safe.
class PreparedQuery {
 public:
  virtual ~PreparedQuery() = default;

  /// @throws ExecutionError, InterruptedError, DeviceError  The query can run again.
  virtual ResultSet run(const StopToken& stop) const = 0;

  /// Runs the query, and describes each pipeline with its rows and times.
  virtual std::string analyze(const StopToken& stop) const = 0;

  /// What `Engine::prepare` spent on loading and copying columns, and on all the rest.
  virtual double loadMs() const = 0;
  virtual double compileMs() const = 0;
};

struct QueryInput {
  Plan plan;
  std::vector<TablePtr> tables;              ///< By `Scan::table`.
  DictionaryEvaluator* evaluator = nullptr;  ///< Optional; used only during the call.
  LoadObserver onLoad;
  /// Whether the calendar of TIMESTAMPTZ values is UTC's. Only then are their parts native.
  bool timeZoneIsUtc = true;
};

enum class ExplainStage : uint8_t { Plan, Ir, Ptx };

/// Compiles plans for one device, and caches their kernels. Thread-safe.
class Engine {
 public:
  explicit Engine(std::shared_ptr<ComputeDevice> device);
  ~Engine();

  ComputeDevice& device() const;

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
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace kiln
