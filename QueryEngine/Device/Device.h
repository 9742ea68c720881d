#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "QueryEngine/Device/ControlBlock.h"
#include "Shared/StopToken.h"
#include "Shared/ThreadPool.h"

// The query engine's view of a GPU or of the CPU, built on the public layer in kiln/device.

namespace kiln {

enum class TargetKind : uint8_t { Cpu, Cuda };

/// Shared ownership of device memory. It is aligned to 256 bytes, and `kPaddingBytes` past its end
/// may be read, so that kernels load whole tiles and words without a bounds check.
struct DeviceMemory {
  static constexpr size_t kPaddingBytes = 16384;

  std::shared_ptr<void> owner;  ///< Points at the first byte, in the device's address space.
  size_t bytes = 0;

  uint64_t address() const { return reinterpret_cast<uint64_t>(owner.get()); }
};

/// What a generated CPU kernel gets besides its arguments:
/// `void kernel(const uint64_t* arguments, const CpuWorker* worker)`, called once for each worker.
/// A generated GPU kernel takes the same words as one parameter, by value.
struct CpuWorker {
  uint64_t index;
  uint64_t count;
  uint64_t* cursor;  ///< Shared by the workers of one launch, and 0 at its start.
};

/// A loaded, generated kernel: a `DeviceKernel` and what the engine asks about it.
class PipelineKernel {
 public:
  struct Resources {
    unsigned registers = 0;  ///< For each thread; 0 on the CPU, as are the next three.
    unsigned sharedBytes = 0;
    unsigned blockSize = 0;
    double occupancy = 0;
    unsigned maxGroups = 0;  ///< Blocks that are resident at once, or CPU threads.
  };
  virtual ~PipelineKernel() = default;
  virtual const Resources& resources() const = 0;
};

/// One query's ordered work on a device, with its control block. For one thread at a time. Calls
/// may return before their work is done, unless they say otherwise.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Uninitialised pooled memory. Dropping it while queued work still uses it is safe, on the
  /// thread that uses this queue; it may outlive the queue.
  /// @throws OutOfMemoryError
  virtual DeviceMemory allocate(size_t bytes) = 0;

  virtual void fill(uint64_t address, uint8_t byte, size_t bytes) = 0;
  virtual void copy(uint64_t to, uint64_t from, size_t bytes) = 0;
  /// `from` may be reused as soon as this returns.
  virtual void upload(uint64_t to, const void* from, size_t bytes) = 0;
  /// Writes the `bytes` from `offset` on. The host's threads call it at once.
  using Fill = FunctionRef<void(char* to, size_t offset, size_t bytes)>;
  /// Uploads bytes that are made piece by piece in pinned memory. For a queue with no kernels.
  virtual void uploadMade(uint64_t to, size_t bytes, Fill fill) = 0;
  /// Makes later work wait for what `other` has queued.
  virtual void waitFor(const Queue& other) = 0;
  /// Waits for all queued work, and for the copy.
  virtual void download(void* to, uint64_t from, size_t bytes) = 0;

  /// Runs `groups` blocks or threads: at least 1, and at most the kernel's `maxGroups`.
  virtual void launch(const PipelineKernel& kernel, unsigned groups,
                      std::span<const uint64_t> arguments) = 0;

  /// The control block's device address. A new queue's is zero but for `hostStopFlag`.
  virtual uint64_t controlAddress() const = 0;
  /// Waits for all queued work and returns the control block.
  virtual ControlBlock readControl() = 0;

  /// Times the work queued between the two calls by the device's clock. `stopClock` waits for it.
  virtual void startClock() = 0;
  virtual double stopClockMs() = 0;
};

/// Thread-safe. Its queues, kernels and memory keep what they need of it alive.
class ComputeDevice : public std::enable_shared_from_this<ComputeDevice> {
 public:
  virtual ~ComputeDevice() = default;

  virtual TargetKind kind() const = 0;
  /// Such as "GPU 0 (NVIDIA H100 80GB HBM3)" or "CPU (16 threads)".
  virtual std::string name() const = 0;
  /// Such as 90; 0 for the CPU.
  virtual int computeCapability() const = 0;

  /// Takes a queue from a pool, in about a microsecond. While it lives, a stop requested from
  /// `stop` raises its host flag, without a driver call. Its destructor waits for its work.
  virtual std::unique_ptr<Queue> makeQueue(const StopToken& stop) = 0;

  /// A long-lived device copy of `host`, complete on return. The CPU shares it instead, so it must
  /// be aligned and padded as `DeviceMemory` is.
  /// @throws OutOfMemoryError
  virtual DeviceMemory makeResident(const DeviceMemory& host, const StopToken& stop) = 0;

  /// Loads a generated kernel on a GPU, from PTX or its cubin. Threads assemble in parallel.
  virtual std::shared_ptr<PipelineKernel> loadPtx(const std::string& ptx, const std::string& entry,
                                                  unsigned blockSize,
                                                  size_t dynamicSharedBytes = 0) = 0;
  /// Wraps a generated CPU kernel; `owner` keeps its code alive.
  virtual std::shared_ptr<PipelineKernel> loadHostCode(void* function, const std::string& name,
                                                       std::shared_ptr<void> owner) = 0;

  struct MemoryUse {
    uint64_t limit;
    uint64_t current;  ///< Resident columns and working memory.
    uint64_t peak;
  };
  virtual MemoryUse memoryUse() const = 0;

  /// The host's threads.
  virtual ThreadPool& threadPool() const = 0;
};

/// Uninitialised host memory, aligned and padded as `DeviceMemory` is; on huge pages when large.
/// @throws OutOfMemoryError
DeviceMemory allocateHost(size_t bytes);

/// Why no device of this kind can be opened, if none can.
std::optional<std::string> whyUnavailable(TargetKind kind);

/// @param memoryLimitBytes  0 for most of what is free.
/// @throws DeviceError  There is no such device.
std::shared_ptr<ComputeDevice> openDevice(TargetKind kind, int ordinal,
                                          std::shared_ptr<ThreadPool> pool,
                                          uint64_t memoryLimitBytes = 0);

}  // namespace kiln
