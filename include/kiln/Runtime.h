#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/Allocator.h"
#include "kiln/ArrowDevice.h"
#include "kiln/Profile.h"
#include "kiln/QueryPlan.h"
#include "kiln/device/DeviceKernel.h"

// Kiln without SQL, and so without DuckDB. Any thread may call any method at any time, unless it
// says otherwise. In a process that was forked after Kiln started, calls throw `DeviceError`.

namespace kiln {

struct RuntimeOptions {
  std::string target = "auto";    ///< "auto", "cpu", "gpu" or "gpu:N".
  unsigned threads = 0;           ///< 0 for every core.
  uint64_t memoryLimitBytes = 0;  ///< 0 for most of what the device has free.

  /// The host's `CUcontext`, in place of `target`. It must outlive the runtime and all it returns.
  void* cudaContext = nullptr;
  /// The host's `CUstream`, for the work of every run; by default each has its own. It must belong
  /// to the runtime's context, and live as long. For the default stream pass `CU_STREAM_LEGACY`.
  void* cudaStream = nullptr;
  /// Supplies all working memory and, on a GPU, that of columns and results too.
  std::shared_ptr<Allocator> allocator;

  /// In which its plans' TIMESTAMPTZ values have their dates, such as "Europe/Berlin".
  std::string timeZone = "UTC";
};

/// Rows in any of Arrow's C interfaces, which it takes over. A batch is a struct array.
class ArrowInput {
 public:
  ArrowInput(Owned<ArrowArrayStream> stream) : stream_(std::move(stream)) {}
  ArrowInput(Owned<ArrowDeviceArrayStream> stream);
  ArrowInput(Owned<ArrowSchema> schema, Owned<ArrowArray> batch);
  ArrowInput(Owned<ArrowSchema> schema, std::vector<Owned<ArrowArray>> batches);
  /// Waits for the batch's `sync_event`, and marks it released.
  ArrowInput(Owned<ArrowSchema> schema, ArrowDeviceArray* batch);

  /// For Kiln's own use.
  Owned<ArrowArrayStream> takeFromHost() { return std::move(stream_); }
  Owned<ArrowDeviceArrayStream> takeFromGpu() { return std::move(gpuStream_); }

 private:
  Owned<ArrowArrayStream> stream_;
  Owned<ArrowDeviceArrayStream> gpuStream_;  ///< In its place.
};

struct RunOptions {
  /// A constant for each of the plan's parameters. Its type must hold it without loss, except that
  /// FLOAT and DOUBLE round.
  std::vector<Expression> parameters;
  /// Rows that stand for tables of the plan in this run, by name. Each is read once, by one thread
  /// at a time, and released before the run ends.
  std::map<std::string, ArrowInput> streams;

  bool leaveOnDevice = false;  ///< Makes the result exactly one batch, in the device's memory.
  bool profileSteps = false;   ///< Fills `Profile::steps`.
  double timeoutSeconds = 0;   ///< 0 for none.
  std::stop_token stop;        ///< Interrupts this run alone.
};

/// A run's rows, complete. It owns their memory, and may outlive its plan and its runtime.
struct RunResult {
  Owned<ArrowSchema> schema;               ///< A struct.
  std::vector<Owned<ArrowArray>> batches;  ///< Struct arrays of `schema`.
  int gpu = -1;                            ///< Where their buffers are; -1 for host memory.
  Profile profile;
  std::string notice;  ///< Why it ran on the CPU, if it was too large for the GPU.

  /// @throws InputError  The rows are on a GPU.
  Owned<ArrowArrayStream> toStream() &&;
  Owned<ArrowDeviceArrayStream> toDeviceStream() &&;
};

struct Progress {
  uint64_t rowsLoaded = 0;
  uint64_t rowsScanned = 0;  ///< By all pipelines so far.
  uint64_t stepsDone = 0;
  uint64_t steps = 0;  ///< 0 until the plan is compiled.
  bool finished = false;
};

/// A run in the background. Move-only; dropping it cancels the run and waits.
class RunHandle {
 public:
  /// Makes `get` throw `InterruptedError`, unless the run ends first. Other runs go on.
  void cancel() const;
  Progress progress() const;

  void wait() const;
  /// Whether the run has ended.
  bool waitFor(std::chrono::duration<double> timeout) const;
  /// Waits, and returns the result or throws what `PreparedPlan::run` would. Only once.
  RunResult get();

  RunHandle(RunHandle&&) = default;
  RunHandle& operator=(RunHandle&&) = default;

 private:
  friend class PreparedPlan;
  struct State;
  explicit RunHandle(std::shared_ptr<State> state) : state_(std::move(state)) {}
  State& state() const;

  std::shared_ptr<State> state_;
};

/// A plan for one runtime, which it keeps alive. Cheap to copy. Each run sees the tables as they
/// are when it starts.
class PreparedPlan {
 public:
  /// @throws InputError  A table, column or parameter is missing or does not fit, or an Arrow array
  ///         is malformed.
  /// @throws UnsupportedError  Kiln has no code for a value in the data.
  /// @throws ExecutionError, InterruptedError, DeviceError
  ///         There is no partial result, and the plan can run again.
  RunResult run(RunOptions options = {}) const;

  /// The same, but a plan with many rows returns with the first, and the others are computed as
  /// they are read. The stream may outlive the plan and its runtime, and releasing it ends the run.
  /// `options.stop` and the timeout reach it too: `get_next` then gives ECANCELED or ETIMEDOUT.
  /// @throws InputError  Also for `leaveOnDevice` and `profileSteps`.
  Owned<ArrowArrayStream> stream(RunOptions options = {}) const;

  /// As `run`, on another thread. Every error comes out of `RunHandle::get`.
  [[nodiscard]] RunHandle start(RunOptions options = {}) const;

 private:
  friend class Runtime;
  struct State;
  explicit PreparedPlan(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

/// One device, with named tables and a cache of kernels. Copies share them, and so does a `Session`
/// that is made from it. If "auto" has chosen a GPU that is then lost, it goes on with the CPU.
class Runtime {
 public:
  /// @throws DeviceError  The target does not exist.
  /// @throws InputError  An option is malformed.
  explicit Runtime(const RuntimeOptions& options = {});

  device::Device device() const;

  /// Names these rows, in place of any table of that name. Host batches are kept without a copy,
  /// and must not change. A column is checked and loaded when a plan first uses it.
  /// @throws InputError  The schema or a batch is malformed, or the stream fails.
  void registerTable(std::string_view name, ArrowInput rows) const;
  /// Adds rows that have the table's columns. On an error the table stays as it was.
  void append(std::string_view table, ArrowInput rows) const;
  /// Frees the table once the runs that read it have ended. False if there was none.
  bool dropTable(std::string_view name) const;

  /// Starts a plan with all columns of a table.
  /// @throws InputError  There is no such table.
  QueryPlan scan(std::string_view table) const;

  /// Makes a function known to this runtime's plans, and to the SQL of its sessions, in place of
  /// any function or aggregate of that name.
  /// @throws InputError  Its code is malformed, or does not fit its types.
  /// @throws UnsupportedError  This device cannot do one of its operations.
  void registerFunction(const BitcodeFunction& function) const;
  void registerAggregate(const BitcodeAggregate& aggregate) const;

  /// What Kiln lacks for the plan, if anything. Reads no data, and needs no table.
  std::optional<std::string> whyUnsupported(const QueryPlan& plan) const;

  /// Loads the columns that the plan uses from the tables that are registered, and compiles what it
  /// can before it knows the parameters and streams.
  /// @throws UnsupportedError, InputError, OutOfMemoryError
  PreparedPlan prepare(const QueryPlan& plan) const;

  /// The kernel `entry` of a host's own LLVM bitcode or text, or of its PTX. Code that was compiled
  /// before, in this process or another, comes from the cache.
  /// @throws InputError  The code is malformed, or lacks that kernel.
  /// @throws UnsupportedError  This device cannot run it.
  std::shared_ptr<device::DeviceKernel> kernelFromIr(std::string_view code,
                                                     const std::string& entry) const;
  std::shared_ptr<device::DeviceKernel> kernelFromPtx(std::string_view ptx,
                                                      const std::string& entry) const;

  /// For Kiln's own use.
  struct State;

 private:
  friend class Session;
  State& state() const;

  std::shared_ptr<State> state_;
};

}  // namespace kiln
