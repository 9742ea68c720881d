#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/Error.h"

// Throughout kiln::device:
// - Handles are cheap to copy, share what they name, and keep their device open.
// - Every call is thread-safe unless it says otherwise, and leaves the caller's CUDA context
//   current.
// - A bad argument throws InputError, a missing capability UnsupportedError, a full device
//   OutOfMemoryError, and a failure of the driver DeviceError.

namespace kiln::device {

class DeviceState;
class Stream;

enum class DeviceKind : uint8_t { Cpu, Gpu };

enum class ComputeMode : uint8_t { Default, Prohibited, ExclusiveProcess };

/// "default", "prohibited" or "exclusive process".
std::string_view toString(ComputeMode mode);

struct DeviceInfo {
  DeviceKind kind = DeviceKind::Cpu;
  int index = -1;             ///< The driver's ordinal; -1 for the CPU.
  std::string name;           ///< Such as "NVIDIA H100 80GB HBM3".
  std::string uuid;           ///< As nvidia-smi spells it: "GPU-" or "MIG-", and 36 more.
  std::string pciBusId;       ///< Such as "0000:3B:00.0".
  int computeCapability = 0;  ///< Such as 90.
  ComputeMode computeMode = ComputeMode::Default;
  bool integrated = false;  ///< Whether its memory is the host's.

  uint64_t memoryBytes = 0;
  unsigned multiprocessors = 0;  ///< Threads, on the CPU.
  unsigned maxThreadsPerMultiprocessor = 0;
  unsigned maxSharedBytesPerBlock = 0;
  unsigned sharedBytesPerMultiprocessor = 0;
  uint64_t cacheBytes = 0;  ///< The last level.
  unsigned clockKHz = 0;    ///< The rate of the watchdog's cycles: on the CPU, nanoseconds.
  unsigned memoryClockKHz = 0;
  unsigned memoryBusBits = 0;

  bool hasMemoryPools = false;
  bool hasManagedMemory = false;
  bool hasHostRegistration = false;
  bool hasVirtualMemory = false;
  bool hasIpc = false;
  bool hasDmaBuf = false;
  /// It drives a display, so a kernel that runs for seconds ends all use of CUDA in the process.
  bool limitsKernelTime = false;
};

/// Why no GPU can be listed, if none can: no driver, one that is too old, or no device.
std::optional<std::string> whyNoGpu();

/// Every GPU that this process may see, or none. Starts no context.
std::vector<DeviceInfo> listGpus();

/// The newest CUDA version that the driver serves, such as 13000 for 13.0; 0 without a driver.
int driverVersion();

/// `[from][to]`: whether GPU `from` can address the memory of GPU `to`. Starts no context.
std::vector<std::vector<bool>> peerMatrix();

/// A GPU stays open after its last handle is gone, since opening takes a third of a second. This
/// closes those that have no handle.
void closeUnusedGpus();

struct MemoryUse {
  uint64_t deviceBytes = 0;  ///< In the device's live buffers: plain, pooled, managed and virtual.
  uint64_t peakDeviceBytes = 0;
  uint64_t hostBytes = 0;  ///< In its pinned and plain host buffers: all of the CPU's.
  uint64_t peakHostBytes = 0;
  uint64_t freeBytes = 0;  ///< What could still be allocated, the pool's cache included.
};

/// The CPU, or a GPU with one of its contexts.
class Device {
 public:
  /// @param threads  0 for every core, in a pool that the whole process shares.
  static Device cpu(unsigned threads = 0);

  /// A GPU with its primary context, the one that the CUDA runtime uses.
  /// @throws DeviceError  There is no such GPU, or another process holds it exclusively.
  static Device gpu(int index = 0);
  /// @param selector  An index, a PCI bus id, or the UUID of a GPU or of a MIG instance (a prefix
  ///                  that only one has will do).
  static Device gpu(std::string_view selector);

  /// The device for Kiln's own kernels that a target names: "cpu", "gpu", "gpu:SELECTOR" or "auto".
  /// The last is GPU 0, or the CPU if that is missing, too old or held by another process.
  /// @param threads  As for `cpu`.
  /// @throws DeviceError  The GPU that it names is one of those.
  static Device forTarget(std::string_view target, unsigned threads = 0);

  /// The same GPU with a new context, which shares no module, pool or queue with any other and ends
  /// with its last handle. It costs as much memory as the first.
  Device withPrivateContext() const;

  /// A GPU with the caller's `CUcontext`, by default the current one. The context must outlive
  /// every handle made from the result.
  static Device borrowContext(void* context = nullptr);

  const DeviceInfo& info() const;
  /// Such as "GPU 0 (NVIDIA H100 80GB HBM3)" or "CPU (16 threads)".
  const std::string& label() const;

  /// The non-blocking stream that serves calls which name none.
  Stream defaultStream() const;
  /// Where code that names no stream works: CUDA's legacy default stream, or on the CPU the calling
  /// thread itself.
  Stream ambientStream() const;

  /// Waits for the work of all its streams; on a GPU, also for what other libraries have queued in
  /// its context.
  void synchronize() const;

  MemoryUse memoryUse() const;
  /// Gives the memory that the pool has cached back to the system.
  void trimPool() const;

  /// Lets this device's kernels and copies address the memory of `peer`. Doing so twice is no
  /// error. Returns false if the hardware cannot.
  bool enablePeerAccess(const Device& peer) const;

  /// The `CUdevice`, or -1 for the CPU.
  int nativeDevice() const;
  /// The `CUcontext`, or null for the CPU.
  void* nativeContext() const;

  bool operator==(const Device&) const = default;

  /// For Kiln's own use.
  explicit Device(std::shared_ptr<DeviceState> state) : state_(std::move(state)) {}
  const std::shared_ptr<DeviceState>& state() const { return state_; }

 private:
  std::shared_ptr<DeviceState> state_;
};

/// Makes a GPU's context current on this thread, for the caller's own CUDA calls, and then
/// restores the one before. Does nothing for the CPU.
class DeviceScope {
 public:
  [[nodiscard]] explicit DeviceScope(Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  Device device_;
  std::shared_ptr<void> scope_;
};

}  // namespace kiln::device
