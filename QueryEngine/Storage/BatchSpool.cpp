#include "QueryEngine/Storage/BatchSpool.h"

#include <algorithm>

#include "QueryEngine/Arrow/ArrowCopy.h"
#include "QueryEngine/Device/HostArray.h"

namespace kiln {

BatchSpool::BatchSpool(uint64_t bytesInMemory)
    : bytesInMemory_(bytesInMemory),
      files_([](size_t bytes) { return HostArray::allocate(bytes, nullptr); }) {}

Owned<ArrowArray> BatchSpool::keep(const ArrowSchema& schema, Owned<ArrowArray> batch) {
  if (bytes_ <= bytesInMemory_) bytes_ += bytesOf(schema, *batch);
  if (bytes_ <= bytesInMemory_) return batch;
  return copyBatch(schema, *batch, [this](const void* from, size_t bytes) {
    std::shared_ptr<void> copy = files_.allocate(bytes);
    std::copy_n(static_cast<const char*>(from), bytes, static_cast<char*>(copy.get()));
    return copy;
  });
}

void spoolRest(const ArrowSchema& schema, MoreBatches& more, Batches& batches,
               uint64_t bytesInMemory) {
  BatchSpool spool(bytesInMemory);
  while (more) {
    Batches next = more();
    if (next.empty()) more = nullptr;
    for (Owned<ArrowArray>& batch : next) batches.push_back(spool.keep(schema, std::move(batch)));
  }
}

}  // namespace kiln
