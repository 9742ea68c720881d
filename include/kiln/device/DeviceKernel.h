#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "kiln/device/Buffer.h"
#include "kiln/device/Module.h"
#include "kiln/device/Stream.h"

namespace kiln::device {

/// The control block of one piece of work. Its kernels take it as an argument and poll it, so
/// stopping them stops no other user of their module. `kiln/device/Stop.cuh` has the device's side.
class KernelControl {
 public:
  static constexpr size_t kBytes = 272;

  /// The block's start. The rest is zero at first, and the kernels' to use.
  struct Header {
    uint32_t status;  ///< 0 to run on, 1 once interrupted; kernels may store errors of their own.
    uint32_t unused;
    uint64_t nextRelayNs;
    uint64_t hostStopFlag;  ///< The device's address of the uint32_t that `interrupt` sets.
  };

  /// A block for work on `stream`.
  explicit KernelControl(Stream stream);

  const Buffer& memory() const { return block_; }

  /// Makes no driver call, so it works while other threads wait in the driver, and from a signal
  /// handler. It also stops later launches, until `reset`.
  void interrupt() const noexcept;

  /// Waits for the stream, and returns `Header::status`.
  uint32_t status() const;

  /// Withdraws an interrupt at once, and clears the block in the order of the stream.
  void reset() const;

 private:
  Stream stream_;
  Buffer hostFlag_;
  uint32_t* flag_;
  Buffer block_;
};

/// One argument of a launch: a copy of a small value, or the address of a buffer or control block.
class Argument {
 public:
  template <typename T>
    requires(std::is_trivially_copyable_v<T> && !std::is_array_v<T> && sizeof(T) <= 16)
  Argument(const T& value) : size_(sizeof(T)) {
    std::memcpy(value_, static_cast<const void*>(&value), sizeof(T));
  }
  Argument(Buffer buffer) : size_(sizeof(uint64_t)), buffer_(std::move(buffer)) {}
  Argument(const KernelControl& control) : Argument(control.memory()) {}

  /// A value of any size, which must last until `launch` returns.
  static Argument borrow(const void* value, size_t bytes) { return {value, bytes}; }

  size_t size() const { return size_; }
  /// The value's bytes, unless `buffer()` holds memory.
  const void* data() const { return borrowed_ != nullptr ? borrowed_ : value_; }
  const Buffer& buffer() const { return buffer_; }

 private:
  Argument(const void* value, size_t bytes) : borrowed_(value), size_(bytes) {}

  uint64_t value_[2] = {};
  const void* borrowed_ = nullptr;
  size_t size_;
  Buffer buffer_;
};

/// An `x` of 0 leaves the choice to the occupancy calculator.
struct Dim3 {
  unsigned x = 0;
  unsigned y = 1;
  unsigned z = 1;
};

struct LaunchOptions {
  Dim3 grid;               ///< By default as many blocks as are resident at once, or CPU threads.
  Dim3 block;              ///< Ignored on the CPU, as is the next.
  size_t sharedBytes = 0;  ///< Dynamic shared memory, up to all that the GPU gives a block.
  const Stream* stream = nullptr;  ///< One of the kernel's device; by default `stream()`.
};

struct KernelAttributes {
  unsigned registers = 0;  ///< For each thread. These three are 0 on the CPU.
  unsigned localBytes = 0;
  unsigned staticSharedBytes = 0;
  unsigned maxBlockSize = 1;
  /// The size of each parameter, against which launches are checked. Unknown with a driver before
  /// CUDA 12.4, and for a host function whose creator did not give them.
  std::optional<std::vector<size_t>> parameterBytes;
};

struct Occupancy {
  unsigned blockSize = 1;
  unsigned residentBlocks = 0;  ///< On the whole device.
  double fraction = 0;          ///< Of the threads that the device can hold.
};

enum class StopReason : uint8_t { None, Interrupted, Watchdog };

/// A kernel on a GPU, or a host function that stands for one.
///
/// A hand-written kernel that polls (see `kiln/device/Stop.cuh` and `HostWorker`) can be stopped by
/// the watchdog and the interrupter. On a GPU they are the module's globals `dw_cycle_budget`,
/// `dw_sm_cycle_start`, `dw_abort` and `runtime_interrupt_flag`, so its kernels share them; one
/// that the module lacks is left out. The calls that arm, reset and read them wait for `stream()`.
class DeviceKernel {
 public:
  virtual ~DeviceKernel() = default;

  const std::string& name() const { return name_; }
  /// The device's default stream.
  const Stream& stream() const { return stream_; }
  const KernelAttributes& attributes() const { return attributes_; }

  /// @param blockSize  0 for the size that a launch would choose.
  virtual Occupancy occupancy(unsigned blockSize = 0, size_t sharedBytes = 0) const = 0;

  /// Queues the kernel and returns.
  /// @throws InputError  The arguments or the shape do not fit the kernel; nothing was queued.
  void launch(const LaunchOptions& options, std::span<const Argument> arguments) const;
  void launch(const LaunchOptions& options, std::initializer_list<Argument> arguments) const {
    launch(options, std::span(arguments.begin(), arguments.size()));
  }

  /// A clock on `stream()`.
  DeviceClock makeClock() const { return DeviceClock(stream_); }

  /// Stops the kernel `cycleBudget` cycles (see `DeviceInfo::clockKHz`) after its next poll; 0 for
  /// never. With `couldInterrupt` an abort that is already pending stays; without, it is cleared.
  virtual void initializeDynamicWatchdog(bool couldInterrupt, uint64_t cycleBudget) = 0;
  /// Trips the watchdog now, from any thread.
  virtual void abort() = 0;

  /// Connects the interrupter and clears it. From then on `interrupt` and `abort` make no driver
  /// call, if the module has the relay of `Stop.cuh`.
  virtual void initializeRuntimeInterrupter() = 0;
  /// Stops running and later launches, from any thread, until `resetRuntimeInterrupter`.
  virtual void interrupt() = 0;
  virtual void resetRuntimeInterrupter() = 0;

  /// Which of the two is raised.
  virtual StopReason stopReason() const = 0;

  /// The `CUfunction`, or the `HostFunction`.
  virtual void* nativeHandle() const = 0;

 protected:
  DeviceKernel(std::string name, Stream stream, KernelAttributes attributes)
      : name_(std::move(name)), stream_(std::move(stream)), attributes_(std::move(attributes)) {}

 private:
  virtual void submit(const Stream& stream, const LaunchOptions& options,
                      std::span<const Argument> arguments) const = 0;

  std::string name_;
  Stream stream_;
  KernelAttributes attributes_;
};

struct GpuKernelOptions {
  /// The block size that the kernel was written for, if any. Launches default to it, and enough of
  /// the L1 cache becomes shared memory for as many such blocks as can be resident.
  unsigned blockSize = 0;
  /// If known. Counting them ends in a failed driver call, which `compute-sanitizer` reports.
  std::optional<size_t> parameterCount;
};

/// Never null. The kernel keeps its module loaded.
/// @param name  As the linker spells it or, with a driver of CUDA 12.4, as the source does:
///              "scale", "math::scale<float>" or "scale(float*, int)".
/// @throws InputError  No kernel, or more than one, has that name; the message lists them.
std::unique_ptr<DeviceKernel> createDeviceKernel(const Module& module, const std::string& name,
                                                 const GpuKernelOptions& options = {});

struct HostStopState;

/// One block of a launch on the CPU. Blocks run in parallel as far as there are threads.
struct HostWorker {
  uint64_t index;    ///< Within the grid, with x varying fastest.
  uint64_t count;    ///< The blocks in the grid.
  uint64_t* cursor;  ///< Shared by the blocks of one launch, and 0 at its start.
  Dim3 grid;
  HostStopState* stopState;

  /// Polls the watchdog and the interrupter.
  bool shouldStop() const;
};

/// Called once for each block. Each argument starts at a word of its own, padded with zeros.
using HostFunction = void (*)(const uint64_t* arguments, const HostWorker* worker);

struct HostKernelOptions {
  std::shared_ptr<void> owner;  ///< Keeps the function's code alive.
  std::optional<std::vector<size_t>> parameterBytes;
};

/// Never null. What `function` throws comes out of the stream's `synchronize`.
std::unique_ptr<DeviceKernel> createDeviceKernel(const Device& cpu, HostFunction function,
                                                 const std::string& name,
                                                 HostKernelOptions options = {});

}  // namespace kiln::device
