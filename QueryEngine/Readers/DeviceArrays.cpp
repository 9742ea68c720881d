#include "QueryEngine/Readers/DeviceArrays.h"

#include "CudaMgr/State.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Device/ArrowDeviceInput.h"

namespace kiln {
namespace {

/// Batches that are all in one place: on a device for as long as they can be, and then on the host.
class GatheredBatches {
 public:
  explicit GatheredBatches(Owned<ArrowSchema> schema) : schema_(std::move(schema)) {
    if (!schema_) throw InputError("The Arrow schema is already released");
    arrowFields(*schema_);  // Checks it.
  }

  /// @param own  The same batch, if it may be taken over.
  void add(const ArrowDeviceArray& batch, Owned<ArrowArray> own = {}) {
    const bool isTaken = own && batch.device_type == ARROW_DEVICE_CPU;
    if (!isTaken && addAtHome(batch)) return;
    if (home_) batches_ = copiesOnHost(*schema_, batches_, *std::exchange(home_, std::nullopt));
    batches_.push_back(isTaken ? std::move(own) : copyToHost(*schema_, batch));
  }

  std::shared_ptr<ArrowSource> source() && {
    return std::make_shared<ArrowSource>(std::move(schema_), std::move(batches_),
                                         std::vector<Field>(), home_);
  }

 private:
  bool addAtHome(const ArrowDeviceArray& batch) {
    const std::optional<device::Device> home = homeOf(*schema_, batch);
    if (!home || (!batches_.empty() && (!home_ || home_->state() != home->state()))) return false;
    if (!std::exchange(home_, home)) freeAtFirst_ = home->memoryUse().freeBytes;
    try {
      Owned<ArrowArray> copy = copyAtHome(*schema_, batch);
      // The rest is for encoding them, and for queries.
      if (home->memoryUse().freeBytes < freeAtFirst_ / 3 * 2) return false;
      batches_.push_back(std::move(copy));
      return true;
    } catch (const OutOfMemoryError&) {
      return false;
    }
  }

  Owned<ArrowSchema> schema_;
  std::vector<Owned<ArrowArray>> batches_;
  std::optional<device::Device> home_;
  uint64_t freeAtFirst_ = 0;
};

}  // namespace

std::shared_ptr<ArrowSource> sourceOfDeviceArray(Owned<ArrowSchema> schema,
                                                 const ArrowDeviceArray& rows) {
  GatheredBatches batches(std::move(schema));
  batches.add(rows);
  return std::move(batches).source();
}

std::shared_ptr<ArrowSource> sourceOfDeviceStream(Owned<ArrowDeviceArrayStream> stream,
                                                  const StopToken& stop) {
  GatheredBatches batches(schemaOf(*stream.get()));
  for (;;) {
    stop.check();
    ArrowDeviceArray placed = nextBatch(*stream.get());
    Owned<ArrowArray> own(&placed.array);
    if (!own) return std::move(batches).source();
    batches.add(placed, std::move(own));
  }
}

}  // namespace kiln
