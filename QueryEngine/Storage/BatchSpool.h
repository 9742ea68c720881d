#pragma once

#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Storage/SegmentRoom.h"

namespace kiln {

/// Keeps batches that nobody reads yet: the first in memory, and the others in temporary files.
class BatchSpool {
 public:
  static constexpr uint64_t kBytesInMemory = uint64_t{32} << 20;

  explicit BatchSpool(uint64_t bytesInMemory = kBytesInMemory);

  /// The batch, or a copy of it.
  /// @throws OutOfMemoryError  The disk is full.
  Owned<ArrowArray> keep(const ArrowSchema& schema, Owned<ArrowArray> batch);

 private:
  const uint64_t bytesInMemory_;
  uint64_t bytes_ = 0;
  SegmentArena files_;
};

/// Adds to `batches` all that `more` has left, and empties that.
void spoolRest(const ArrowSchema& schema, MoreBatches& more, Batches& batches,
               uint64_t bytesInMemory = BatchSpool::kBytesInMemory);

}  // namespace kiln
