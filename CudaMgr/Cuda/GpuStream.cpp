#include <cstring>
#include <utility>

#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Text.h"

namespace kiln::device {
namespace {

constexpr size_t kScratchBytes = 256 * kKiB;

/// The answer of a query for completion.
bool isDone(Status status, std::string_view label) {
  if (status.code == CUDA_ERROR_NOT_READY) return false;
  status.check(label);
  return true;
}

class GpuEvent final : public EventState {
 public:
  explicit GpuEvent(Gpu& gpu) : device_(gpu.handle()), gpu_(gpu), handle_(gpu.takeEvent()) {}
  GpuEvent(const GpuEvent&) = delete;
  GpuEvent& operator=(const GpuEvent&) = delete;
  ~GpuEvent() override { gpu_.giveBack(handle_); }

  CUevent handle() const { return handle_; }

  bool ready() override {
    const ContextScope scope(gpu_.context());
    return isDone(driver().eventQuery(handle_), gpu_.label);
  }
  void synchronize() override {
    const ContextScope scope(gpu_.context());
    driver().eventSynchronize(handle_).check(gpu_.label);
  }
  double millisecondsSince(EventState& start) override {
    auto* first = dynamic_cast<GpuEvent*>(&start);
    if (first == nullptr || first->gpu_.context() != gpu_.context()) {
      throw InputError("Cannot time between events of different devices");
    }
    const ContextScope scope(gpu_.context());
    synchronize();
    first->synchronize();
    float milliseconds = 0;
    driver().eventElapsedTime(&milliseconds, first->handle_, handle_).check(gpu_.label);
    return milliseconds;
  }
  void* nativeHandle() override { return handle_; }

 private:
  Device device_;
  Gpu& gpu_;
  CUevent handle_;
};

struct HostTask {
  std::function<void()> run;
  StreamSlot* slot;

  static void CUDA_CB consume(void* pointer) {
    const std::unique_ptr<HostTask> task(static_cast<HostTask*>(pointer));
    try {
      task->run();
    } catch (...) {
      const std::scoped_lock lock(task->slot->errorMutex);
      if (!task->slot->taskError) task->slot->taskError = std::current_exception();
    }
  }
};

/// A handle on a slot that something else owns.
class GpuStream : public StreamState {
 public:
  GpuStream(Gpu& gpu, StreamSlot& slot) : StreamState(gpu.handle()), gpu_(gpu), slot_(slot) {}

  Buffer allocate(size_t bytes) override {
    if (!gpu_.info.hasMemoryPools) return gpu_.allocate(bytes, MemoryKind::Device);
    const ContextScope scope(gpu_.context());
    return gpu_.allocatePooled(bytes, slot_.handle, slot_.handle);
  }

  void copy(uint64_t to, uint64_t from, size_t bytes) override {
    const ContextScope scope(gpu_.context());
    driver().memcpyAsync(to, from, bytes, slot_.handle).check(gpu_.label);
  }

  void fill(uint64_t to, uint8_t byte, size_t bytes) override {
    const ContextScope scope(gpu_.context());
    driver().memsetD8Async(to, byte, bytes, slot_.handle).check(gpu_.label);
  }

  void upload(uint64_t to, const void* from, size_t bytes, TransferHelp help) override {
    const ContextScope scope(gpu_.context());
    if (bytes > kScratchBytes) {
      drain();
      const auto copyPiece = [from](char* piece, size_t offset, size_t length) {
        std::memcpy(piece, static_cast<const char*>(from) + offset, length);
      };
      return uploadMade(to, bytes, copyPiece, help);
    }
    const std::scoped_lock lock(slot_.scratchMutex);
    if (bytes > kScratchBytes - slot_.scratchUsed) {
      drain();
      slot_.scratchUsed = 0;
    }
    char* staged = scratch() + slot_.scratchUsed;
    slot_.scratchUsed += roundUp(bytes, 64);
    std::memcpy(staged, from, bytes);
    copy(to, toAddress(staged), bytes);
  }

  void uploadMade(uint64_t to, size_t bytes, MakeBytes make, TransferHelp help) override {
    gpu_.staging().upload(slot_.handle, to, bytes, make, help);
  }

  void view(std::span<Extent> extents, FunctionRef<void()> read) override {
    gpu_.staging().view(slot_.handle, extents, read);
  }

  void download(void* to, uint64_t from, size_t bytes, TransferHelp help) override {
    const ContextScope scope(gpu_.context());
    if (bytes > kScratchBytes) {
      drain();
      gpu_.staging().download(slot_.handle, to, from, bytes, help);
    } else {
      // The stream puts this copy after the uploads that still use the scratch memory.
      const std::scoped_lock lock(slot_.scratchMutex);
      slot_.scratchUsed = kScratchBytes;  // Stays so if the wait fails.
      copy(toAddress(scratch()), from, bytes);
      drain();
      slot_.scratchUsed = 0;
      std::memcpy(to, slot_.scratch, bytes);
    }
    afterWait();
  }

  void copyBuffer(const Buffer& to, const Buffer& from) override {
    const bool bothOnGpus = !to.hostCanAddress() && !from.hostCanAddress();
    if (from.kind() == MemoryKind::Host) {
      uploadBuffer(to, from.hostPointer());
    } else if (to.kind() == MemoryKind::Host) {
      downloadBuffer(to.hostPointer(), from);
    } else if (bothOnGpus && to.device().nativeContext() != from.device().nativeContext()) {
      copyBetweenContexts(to, from);
    } else {
      copy(copyAddress(to), copyAddress(from), to.size());
    }
  }

  void fillBuffer(const Buffer& to, uint8_t byte) override {
    if (to.kind() == MemoryKind::Host) {
      synchronize();
      std::memset(to.hostPointer(), byte, to.size());
    } else if (to.hostCanAddress() || to.device().info().index == gpu_.info.index) {
      fill(to.deviceAddress(), byte, to.size());
    } else {
      throw InputError(concat(gpu_.label, " cannot fill memory of ", to.device().label()));
    }
  }

  void uploadBuffer(const Buffer& to, const void* from) override {
    if (to.hostCanAddress() && to.kind() != MemoryKind::Managed) {
      synchronize();
      std::memmove(to.hostPointer(), from, to.size());
    } else {
      upload(to.deviceAddress(), from, to.size(), {});
    }
  }

  void downloadBuffer(void* to, const Buffer& from) override {
    if (from.hostCanAddress() && from.kind() != MemoryKind::Managed) {
      synchronize();
      std::memmove(to, from.hostPointer(), from.size());
    } else {
      download(to, from.deviceAddress(), from.size(), {});
    }
  }

  void enqueue(std::function<void()> run) override {
    const ContextScope scope(gpu_.context());
    auto task = std::make_unique<HostTask>(std::move(run), &slot_);
    driver().launchHostFunc(slot_.handle, HostTask::consume, task.get()).check(gpu_.label);
    [[maybe_unused]] const HostTask* ownedByDriver = task.release();
  }

  Event record() override {
    const ContextScope scope(gpu_.context());
    auto event = std::make_shared<GpuEvent>(gpu_);
    driver().eventRecord(event->handle(), slot_.handle).check(gpu_.label);
    return Event(std::move(event));
  }

  void wait(const Event& event) override {
    if (auto* handle = static_cast<CUevent>(event.nativeHandle())) {
      const ContextScope scope(gpu_.context());
      driver().streamWaitEvent(slot_.handle, handle, 0).check(gpu_.label);
    } else {
      enqueue([event] { event.synchronize(); });
    }
  }

  bool idle() override {
    const ContextScope scope(gpu_.context());
    return isDone(driver().streamQuery(slot_.handle), gpu_.label);
  }

  void synchronize() override {
    const ContextScope scope(gpu_.context());
    drain();
    afterWait();
  }

  void* nativeHandle() override { return slot_.handle; }

 protected:
  void drainQuietly() noexcept {
    const ContextScope scope(gpu_.context(), std::nothrow);
    driver().streamSynchronize(slot_.handle).warn();
    gpu_.releaseRetiredIfIdle();
  }

  Gpu& gpu_;
  StreamSlot& slot_;

 private:
  void drain() { driver().streamSynchronize(slot_.handle).check(gpu_.label); }

  void afterWait() {
    gpu_.releaseRetiredIfIdle();
    const std::scoped_lock lock(slot_.errorMutex);
    if (slot_.taskError) std::rethrow_exception(std::exchange(slot_.taskError, nullptr));
  }

  char* scratch() {
    if (slot_.scratch == nullptr) {
      void* memory = nullptr;
      driver().memHostAlloc(&memory, kScratchBytes, 0).check(gpu_.label);
      slot_.scratch = static_cast<char*>(memory);
    }
    return slot_.scratch;
  }

  /// The driver copies directly where peer access is on, and otherwise stages through the host.
  void copyBetweenContexts(const Buffer& to, const Buffer& from) {
    gpu_.connect(to.device());
    gpu_.connect(from.device());
    const ContextScope scope(gpu_.context());
    driver()
        .memcpyPeerAsync(to.deviceAddress(), static_cast<CUcontext>(to.device().nativeContext()),
                         from.deviceAddress(),
                         static_cast<CUcontext>(from.device().nativeContext()), to.size(),
                         slot_.handle)
        .check(gpu_.label);
  }
};

class PooledStream final : public GpuStream {
 public:
  explicit PooledStream(Gpu& gpu) : GpuStream(gpu, gpu.takeStream()) {}
  ~PooledStream() override {
    drainQuietly();
    slot_.scratchUsed = 0;
    slot_.taskError = nullptr;
    gpu_.giveBack(slot_);
  }
};

class BorrowedStream final : public GpuStream {
 public:
  BorrowedStream(Gpu& gpu, std::unique_ptr<StreamSlot> slot)
      : GpuStream(gpu, *slot), owned_(std::move(slot)) {}
  ~BorrowedStream() override {
    drainQuietly();
    if (char* memory = slot_.scratch)
      gpu_.retire([memory] { driver().memFreeHost(memory).warn(); });
  }

 private:
  std::unique_ptr<StreamSlot> owned_;
};

}  // namespace

Stream Gpu::makeStream() {
  const ContextScope scope(context_);
  return Stream(std::make_shared<PooledStream>(*this));
}

Stream Gpu::defaultStream() {
  const ContextScope scope(context_);
  return Stream(std::make_shared<GpuStream>(*this, defaultSlot()));
}

void Stream::waitForNative(void* event) const {
  const Gpu& gpu = gpuOf(device(), "CUDA events");
  const ContextScope scope(gpu.context());
  driver()
      .streamWaitEvent(static_cast<CUstream>(nativeHandle()), static_cast<CUevent>(event), 0)
      .check(gpu.label);
}

Stream Stream::borrow(const Device& device, void* stream) {
  Gpu& gpu = gpuOf(device, "CUDA streams");
  auto slot = std::make_unique<StreamSlot>();
  slot->handle = static_cast<CUstream>(stream);
  const ContextScope scope(gpu.context());
  CUcontext context = nullptr;
  driver().streamGetCtx(slot->handle, &context).check(gpu.label);
  if (context != gpu.context()) {
    throw InputError(concat("The stream belongs to another context than that of ", gpu.label));
  }
  return Stream(std::make_shared<BorrowedStream>(gpu, std::move(slot)));
}

}  // namespace kiln::device
