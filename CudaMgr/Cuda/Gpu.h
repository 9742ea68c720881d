#pragma once

#include <exception>
#include <list>
#include <map>
#include <mutex>
#include <new>
#include <vector>

#include "CudaMgr/Cuda/Driver.h"
#include "CudaMgr/Cuda/StagingRing.h"
#include "CudaMgr/State.h"

namespace kiln::device {

/// Makes a context current, unless it already is, and then restores the caller's.
class ContextScope {
 public:
  [[nodiscard]] explicit ContextScope(CUcontext context) { enter(context).check(); }
  /// For destructors: logs a failure.
  [[nodiscard]] ContextScope(CUcontext context, std::nothrow_t) noexcept { enter(context).warn(); }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  Status enter(CUcontext context) noexcept;

  const Driver& driver_ = driver();
  bool pushed_ = false;
};

/// A driver's stream, and what Kiln keeps with it.
struct StreamSlot {
  CUstream handle = nullptr;

  std::mutex scratchMutex;
  char* scratch = nullptr;  ///< Pinned memory for small transfers, made on first use.
  size_t scratchUsed = 0;   ///< By uploads that may still be queued.

  std::mutex errorMutex;
  std::exception_ptr taskError;
};

/// One context of a GPU, with its pools. Its methods need the context current, but for those that
/// `DeviceState` declares and those that do not throw.
class Gpu final : public DeviceState {
 public:
  enum class ContextKind : uint8_t { Primary, Private, Borrowed };

  Gpu(const DeviceInfo& info, CUdevice device, ContextKind kind, CUcontext borrowed = nullptr);
  ~Gpu() override;

  CUdevice nativeDevice() const { return device_; }
  CUcontext context() const { return context_; }

  Stream makeStream() override;
  Stream defaultStream() override;
  Buffer allocate(size_t bytes, MemoryKind kind) override;
  uint64_t freeBytes() override;
  void trimPool() override;
  void synchronize() override;

  /// Memory that is allocated in the order of one stream, and freed in that of another.
  Buffer allocatePooled(size_t bytes, CUstream allocateOn, CUstream freeOn);
  CUmemoryPool pool();

  /// Runs `allocate`; if memory is short, frees what is cached or retired and runs it again.
  void allocateWithRetry(size_t bytes, FunctionRef<Status()> allocate);

  /// Slots live as long as the GPU, so memory may be freed on one that was given back.
  StreamSlot& takeStream();
  StreamSlot& defaultSlot();
  void giveBack(StreamSlot& slot) noexcept;

  CUevent takeEvent();
  void giveBack(CUevent event) noexcept;

  /// Runs `release`, which would wait for running kernels, in this context once Kiln's streams are
  /// idle. It must not hold a handle of this GPU.
  void retire(std::function<void()> release) noexcept;
  void releaseRetiredIfIdle() noexcept;

  /// `Device::enablePeerAccess`, which asks the driver once for each peer.
  bool connect(const Device& peer);

  StagingRing& staging() { return staging_; }

 private:
  Buffer allocateOnDevice(size_t bytes, MemoryKind kind);
  Buffer allocatePinned(size_t bytes);
  bool enableAccessTo(Gpu& owner);
  StreamSlot& createStream();
  bool streamsIdle() noexcept;
  void releaseRetired() noexcept;

  const CUdevice device_;
  const ContextKind contextKind_;
  CUcontext context_;
  StagingRing staging_;
  std::atomic<CUmemoryPool> pool_{nullptr};
  std::atomic<bool> hasRetired_{false};

  std::mutex mutex_;
  std::list<StreamSlot> streams_;
  std::vector<StreamSlot*> spareStreams_;
  StreamSlot* defaultSlot_ = nullptr;
  std::vector<CUevent> spareEvents_;
  size_t eventCount_ = 0;
  std::vector<std::function<void()>> retired_;
  std::map<std::weak_ptr<DeviceState>, bool, std::owner_less<>> peers_;
};

/// @throws UnsupportedError  `device` is the CPU, which lacks `feature`.
Gpu& gpuOf(const Device& device, std::string_view feature);

/// @throws UnsupportedError  `present` is false.
void requireFeature(const Gpu& gpu, bool present, std::string_view feature);

DeviceInfo describeGpu(int index);
bool canAccessPeer(int from, int to);

}  // namespace kiln::device
