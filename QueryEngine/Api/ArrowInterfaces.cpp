#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/ArrowDeviceInput.h"
#include "Shared/ForkGuard.h"
#include "kiln/Runtime.h"

namespace kiln {
namespace {

Owned<ArrowArrayStream> streamOfBatches(Owned<ArrowSchema> schema,
                                        std::vector<Owned<ArrowArray>> batches) {
  if (!schema) throw InputError("The Arrow schema is already released");
  arrowFields(*schema);  // Checks it.
  for (const Owned<ArrowArray>& batch : batches) {
    if (!batch) throw InputError("An Arrow batch is already released");
  }
  return batchStream(std::move(schema), std::move(batches));
}

std::vector<Owned<ArrowArray>> onlyBatch(Owned<ArrowArray> batch) {
  std::vector<Owned<ArrowArray>> batches;
  batches.push_back(std::move(batch));
  return batches;
}

}  // namespace

ArrowInput::ArrowInput(Owned<ArrowDeviceArrayStream> stream) {
  if (stream && stream->device_type == ARROW_DEVICE_CUDA) {
    gpuStream_ = std::move(stream);
  } else {
    stream_ = hostStream(std::move(stream));
  }
}

ArrowInput::ArrowInput(Owned<ArrowSchema> schema, Owned<ArrowArray> batch)
    : ArrowInput(std::move(schema), onlyBatch(std::move(batch))) {}

ArrowInput::ArrowInput(Owned<ArrowSchema> schema, std::vector<Owned<ArrowArray>> batches)
    : stream_(streamOfBatches(std::move(schema), std::move(batches))) {}

ArrowInput::ArrowInput(Owned<ArrowSchema> schema, ArrowDeviceArray* batch) {
  checkNotForked();
  if (batch == nullptr) throw InputError("The Arrow device array is missing");
  Owned<ArrowArray> array(&batch->array);
  if (schema && array && batch->device_type == ARROW_DEVICE_CUDA) {
    awaitArray(*batch);
    gpuStream_ = deviceStream(streamOfBatches(std::move(schema), onlyBatch(std::move(array))),
                              static_cast<int>(std::max<int64_t>(batch->device_id, 0)));
    return;
  }
  if (schema && array && batch->device_type != ARROW_DEVICE_CPU) {
    array = copyToHost(*schema, *batch);
  }
  stream_ = streamOfBatches(std::move(schema), onlyBatch(std::move(array)));
}

Owned<ArrowArrayStream> RunResult::toStream() && {
  if (gpu >= 0) throw InputError("The result is on a GPU: use toDeviceStream");
  return streamOfBatches(std::move(schema), std::move(batches));
}

Owned<ArrowDeviceArrayStream> RunResult::toDeviceStream() && {
  return deviceStream(streamOfBatches(std::move(schema), std::move(batches)), gpu);
}

}  // namespace kiln
