#include "CudaMgr/Cuda/StagingRing.h"

#include <algorithm>
#include <cstring>

#include "CudaMgr/Cuda/Gpu.h"
#include "CudaMgr/Host/Cpu.h"
#include "CudaMgr/Sizes.h"
#include "Shared/Log.h"

namespace kiln::device {
namespace {

constexpr size_t kSlotBytes = Extent::kMostBytes;
constexpr size_t kMostSlots = 32;

}  // namespace

class StagingRing::Lease {
 public:
  explicit Lease(StagingRing& ring) : slot(ring.take()), ring_(ring) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    const std::scoped_lock lock(ring_.mutex_);
    ring_.spare_.push_back(slot);
    ring_.returned_.notify_one();
  }

  const Slot slot;

 private:
  StagingRing& ring_;
};

void StagingRing::upload(CUstream stream, uint64_t to, size_t bytes, MakeBytes make,
                         TransferHelp help) {
  forEachPiece(bytes, help, [&](size_t offset, size_t length) {
    const ContextScope scope(context_);
    const Lease lease(*this);
    const Slot& slot = lease.slot;
    driver().eventSynchronize(slot.drained).check(label_);
    make(static_cast<char*>(slot.memory), offset, length);
    driver().memcpyAsync(to + offset, toAddress(slot.memory), length, stream).check(label_);
    driver().eventRecord(slot.drained, stream).check(label_);
  });
}

void StagingRing::download(CUstream stream, void* to, uint64_t from, size_t bytes,
                           TransferHelp help) {
  forEachPiece(bytes, help, [&](size_t offset, size_t length) {
    Extent piece{from + offset, length};
    view(stream, {&piece, 1},
         [&] { std::memcpy(static_cast<char*>(to) + offset, piece.host, length); });
  });
}

void StagingRing::view(CUstream stream, std::span<Extent> extents, FunctionRef<void()> read) {
  const ContextScope scope(context_);
  const Lease lease(*this);
  const Slot& slot = lease.slot;
  driver().eventSynchronize(slot.drained).check(label_);
  size_t used = 0;
  Status status;
  for (Extent& extent : extents) {
    KILN_CHECK(extent.bytes <= kSlotBytes - used);
    extent.host = static_cast<std::byte*>(slot.memory) + used;
    if (extent.bytes != 0 && status.ok()) {
      status = driver().memcpyAsync(toAddress(extent.host), extent.address, extent.bytes, stream);
    }
    used += extent.bytes;
  }
  // Also after a failure, so that the slot's next user waits for the copies that began.
  driver().eventRecord(slot.drained, stream).check(label_);
  status.check(label_);
  driver().eventSynchronize(slot.drained).check(label_);
  read();
}

void StagingRing::forEachPiece(size_t bytes, TransferHelp help,
                               FunctionRef<void(size_t, size_t)> move) {
  ThreadPool& threads = help.threads != nullptr ? *help.threads : threadsOf(Device::cpu());
  const size_t share = roundUp(bytes / threads.threads(), 4 * kKiB);
  const size_t piece = std::clamp(share, 256 * kKiB, kSlotBytes);
  threads.parallelFor(divideUp(bytes, piece), [&](size_t i) {
    if (help.stop != nullptr) help.stop->check();
    move(i * piece, std::min(piece, bytes - i * piece));
  });
}

StagingRing::Slot StagingRing::take() {
  std::unique_lock lock(mutex_);
  returned_.wait(lock, [this] { return !spare_.empty() || slots_ < kMostSlots; });
  const bool reuse =
      slots_ == kMostSlots || (!spare_.empty() && driver().eventQuery(spare_.front().drained).ok());
  if (reuse) {
    const Slot slot = spare_.front();
    spare_.pop_front();
    return slot;
  }
  ++slots_;
  lock.unlock();
  try {
    return create();
  } catch (...) {
    lock.lock();
    --slots_;
    returned_.notify_one();
    throw;
  }
}

StagingRing::Slot StagingRing::create() const {
  Slot slot;
  driver().eventCreate(&slot.drained, CU_EVENT_DISABLE_TIMING).check(label_);
  const Status status = driver().memHostAlloc(&slot.memory, kSlotBytes, 0);
  if (!status.ok()) driver().eventDestroy(slot.drained).warn();
  status.check(label_);
  return slot;
}

void StagingRing::release() noexcept {
  for (const Slot& slot : spare_) {
    driver().memFreeHost(slot.memory).warn();
    driver().eventDestroy(slot.drained).warn();
  }
  spare_.clear();
  slots_ = 0;
}

}  // namespace kiln::device
