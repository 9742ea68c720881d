#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <string_view>

#include "CudaMgr/Cuda/Driver.h"
#include "CudaMgr/State.h"

namespace kiln::device {

/// Moves plain host memory at the speed of pinned memory: several threads copy pieces through a few
/// pinned slots while the GPU drains others. Slots are pinned only as they are needed. Thread-safe.
class StagingRing {
 public:
  StagingRing(CUcontext context, std::string_view label) : context_(context), label_(label) {}

  /// These need an idle stream, so that slots soon come free. An upload may still be under way on
  /// return, but is done with `make`.
  void upload(CUstream stream, uint64_t to, size_t bytes, MakeBytes make, TransferHelp help);
  void download(CUstream stream, void* to, uint64_t from, size_t bytes, TransferHelp help);
  void view(CUstream stream, std::span<Extent> extents, FunctionRef<void()> read);

  /// Frees the slots, while the context is current and no transfer runs.
  void release() noexcept;

 private:
  struct Slot {
    void* memory = nullptr;
    CUevent drained = nullptr;
  };
  class Lease;

  static void forEachPiece(size_t bytes, TransferHelp help,
                           FunctionRef<void(size_t offset, size_t length)> move);
  Slot take();
  Slot create() const;

  CUcontext context_;
  std::string_view label_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::deque<Slot> spare_;  ///< Oldest first.
  size_t slots_ = 0;
};

}  // namespace kiln::device
