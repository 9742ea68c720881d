#include "CudaMgr/Cuda/Gpu.h"

#include <algorithm>

#include "Shared/Text.h"

namespace kiln::device {
namespace {

CUcontext openContext(CUdevice device, bool isPrivate, const DeviceInfo& info,
                      std::string_view label) {
  CUcontext context = nullptr;
  const Status status = isPrivate ? driver().ctxCreate(&context, 0, device)
                                  : driver().primaryCtxRetain(&context, device);
  if (!status.ok() && info.computeMode != ComputeMode::Default) {
    throw DeviceError(concat(status.describe(label), ". ",
                             info.computeMode == ComputeMode::Prohibited
                                 ? "Its compute mode is prohibited"
                                 : "It is in exclusive mode, and another process may hold it",
                             "; choose another GPU, or hide this one with CUDA_VISIBLE_DEVICES."));
  }
  if (status.code == CUDA_ERROR_OUT_OF_MEMORY) {
    throw DeviceError(
        concat(status.describe(label),
               ". Its memory is full, as when other processes hold it; nvidia-smi lists them"));
  }
  status.check(label);
  CUcontext popped = nullptr;
  if (isPrivate) driver().ctxPopCurrent(&popped).warn();  // Creating it made it current.
  return context;
}

}  // namespace

Status ContextScope::enter(CUcontext context) noexcept {
  CUcontext current = nullptr;
  const Status found = driver_.ctxGetCurrent(&current);
  if (found.ok() && current == context) return found;
  const Status status = driver_.ctxPushCurrent(context);
  pushed_ = status.ok();
  return status;
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) driver_.ctxPopCurrent(&popped).warn();
}

Gpu::Gpu(const DeviceInfo& info, CUdevice device, ContextKind kind, CUcontext borrowed)
    : DeviceState(info, concat("GPU ", info.index, " (", info.name, ")")),
      device_(device),
      contextKind_(kind),
      context_(kind == ContextKind::Borrowed
                   ? borrowed
                   : openContext(device, kind == ContextKind::Private, info, label)),
      staging_(context_, label) {}

Gpu::~Gpu() {
  {
    const ContextScope scope(context_, std::nothrow);
    for (const StreamSlot& slot : streams_) driver().streamSynchronize(slot.handle).warn();
    releaseRetired();
    staging_.release();
    for (CUevent event : spareEvents_) driver().eventDestroy(event).warn();
    for (const StreamSlot& slot : streams_) {
      if (slot.scratch != nullptr) driver().memFreeHost(slot.scratch).warn();
      driver().streamDestroy(slot.handle).warn();
    }
    if (pool_ != nullptr) driver().memPoolDestroy(pool_).warn();
  }
  if (contextKind_ == ContextKind::Primary) driver().primaryCtxRelease(device_).warn();
  if (contextKind_ == ContextKind::Private) driver().ctxDestroy(context_).warn();
}

void Gpu::synchronize() {
  const ContextScope scope(context_);
  driver().ctxSynchronize().check(label);
  releaseRetiredIfIdle();
}

StreamSlot& Gpu::createStream() {
  spareStreams_.reserve(streams_.size() + 1);  // So that giving it back cannot fail.
  std::list<StreamSlot> created(1);
  driver().streamCreate(&created.front().handle, CU_STREAM_NON_BLOCKING).check(label);
  streams_.splice(streams_.end(), created);
  return streams_.back();
}

StreamSlot& Gpu::takeStream() {
  const std::scoped_lock lock(mutex_);
  if (spareStreams_.empty()) return createStream();
  StreamSlot* slot = spareStreams_.back();
  spareStreams_.pop_back();
  return *slot;
}

StreamSlot& Gpu::defaultSlot() {
  const std::scoped_lock lock(mutex_);
  if (defaultSlot_ == nullptr) defaultSlot_ = &createStream();
  return *defaultSlot_;
}

void Gpu::giveBack(StreamSlot& slot) noexcept {
  const std::scoped_lock lock(mutex_);
  spareStreams_.push_back(&slot);
}

CUevent Gpu::takeEvent() {
  const std::scoped_lock lock(mutex_);
  CUevent event = nullptr;
  if (spareEvents_.empty()) {
    if (spareEvents_.capacity() == eventCount_) spareEvents_.reserve(2 * eventCount_ + 1);
    driver().eventCreate(&event, CU_EVENT_DEFAULT).check(label);
    ++eventCount_;
  } else {
    event = spareEvents_.back();
    spareEvents_.pop_back();
  }
  return event;
}

void Gpu::giveBack(CUevent event) noexcept {
  const std::scoped_lock lock(mutex_);
  spareEvents_.push_back(event);
}

void Gpu::retire(std::function<void()> release) noexcept {
  {
    const std::scoped_lock lock(mutex_);
    retired_.push_back(std::move(release));
    hasRetired_ = true;
  }
  releaseRetiredIfIdle();
}

void Gpu::releaseRetiredIfIdle() noexcept {
  if (!hasRetired_) return;
  const ContextScope scope(context_, std::nothrow);
  std::vector<std::function<void()>> due;
  {
    // Under the lock, so that nothing is retired between the test and the taking.
    const std::scoped_lock lock(mutex_);
    if (!streamsIdle()) return;
    due.swap(retired_);
    hasRetired_ = false;
  }
  for (const auto& release : due) release();
}

bool Gpu::streamsIdle() noexcept {
  return std::ranges::none_of(streams_, [](const StreamSlot& slot) {
    return driver().streamQuery(slot.handle).code == CUDA_ERROR_NOT_READY;
  });
}

void Gpu::releaseRetired() noexcept {
  std::vector<std::function<void()>> due;
  {
    const std::scoped_lock lock(mutex_);
    due.swap(retired_);
    hasRetired_ = false;
  }
  for (const auto& release : due) release();
}

bool Gpu::connect(const Device& peer) {
  if (peer.info().index == info.index) return true;
  {
    const std::scoped_lock lock(mutex_);
    if (const auto known = peers_.find(peer.state()); known != peers_.end()) return known->second;
  }
  const bool connected =
      canAccessPeer(info.index, peer.info().index) && enableAccessTo(gpuOf(peer, "peers"));
  const std::scoped_lock lock(mutex_);
  peers_.emplace(peer.state(), connected);
  return connected;
}

bool Gpu::enableAccessTo(Gpu& owner) {
  const ContextScope scope(context_);
  const Status status = driver().ctxEnablePeerAccess(owner.context(), 0);
  if (status.code == CUDA_ERROR_TOO_MANY_PEERS) return false;
  if (status.code != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) status.check(label);
  if (owner.info.hasMemoryPools) {  // A pool has rights of its own.
    const ContextScope ownerScope(owner.context());
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, info.index},
                                 CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    driver().memPoolSetAccess(owner.pool(), &access, 1).check(owner.label);
  }
  return true;
}

Gpu& gpuOf(const Device& device, std::string_view feature) {
  if (!isGpu(device)) throw UnsupportedError(concat("The CPU has no ", feature));
  return static_cast<Gpu&>(*device.state());
}

void requireFeature(const Gpu& gpu, bool present, std::string_view feature) {
  if (present) return;
  throw UnsupportedError(concat(gpu.label, " has no ", feature, " with this driver (CUDA ",
                                formatCudaVersion(driver().version), ")"));
}

int Device::nativeDevice() const {
  return isGpu(*this) ? static_cast<Gpu&>(*state_).nativeDevice() : -1;
}

void* Device::nativeContext() const {
  return isGpu(*this) ? static_cast<Gpu&>(*state_).context() : nullptr;
}

Device Device::withPrivateContext() const {
  return Device(std::make_shared<Gpu>(info(), gpuOf(*this, "contexts").nativeDevice(),
                                      Gpu::ContextKind::Private));
}

bool Device::enablePeerAccess(const Device& peer) const {
  if (!isGpu(*this) || !isGpu(peer)) return isGpu(*this) == isGpu(peer);
  return static_cast<Gpu&>(*state_).connect(peer);
}

DeviceScope::DeviceScope(Device device) : device_(std::move(device)) {
  if (isGpu(device_)) {
    scope_ = std::make_shared<ContextScope>(static_cast<CUcontext>(device_.nativeContext()));
  }
}

DeviceScope::~DeviceScope() = default;

}  // namespace kiln::device
