#include "QueryEngine/Device/ArrowDeviceInput.h"

#include <cstring>

#include "CudaMgr/State.h"
#include "QueryEngine/Arrow/ArrowCopy.h"
#include "QueryEngine/Arrow/ArrowImport.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/HostResources.h"
#include "Shared/Forced.h"
#include "Shared/Text.h"

namespace kiln {
namespace {

void checkStatus(ArrowDeviceArrayStream& stream, int status) {
  if (status == 0) return;
  const char* reason = stream.get_last_error != nullptr ? stream.get_last_error(&stream) : nullptr;
  throw InputError(reason != nullptr ? reason : concat("The Arrow stream failed with ", status));
}

device::Device gpuOf(const ArrowDeviceArray& array) {
  return device::Device::gpu(static_cast<int>(std::max<int64_t>(array.device_id, 0)));
}

/// One whose work follows the array's event; none for an array of the CPU.
std::optional<device::Stream> streamAfter(const ArrowDeviceArray& array) {
  const ArrowDeviceType type = array.device_type;
  if (type == ARROW_DEVICE_CPU) return std::nullopt;
  if (type != ARROW_DEVICE_CUDA && type != ARROW_DEVICE_CUDA_HOST &&
      type != ARROW_DEVICE_CUDA_MANAGED) {
    throw InputError(concat("An Arrow array is on a device of type ", type, ", not CPU or CUDA"));
  }
  device::Stream stream(gpuOf(array));
  if (array.sync_event != nullptr) stream.waitForNative(*static_cast<void**>(array.sync_event));
  return stream;
}

device::Buffer viewOf(const device::Stream& stream, const void* from, size_t bytes) {
  return device::Buffer::view(stream.device(), const_cast<void*>(from), bytes);
}

Owned<ArrowArray> copyRows(const ArrowSchema& schema, const ArrowDeviceArray& array,
                           bool staysHome) {
  const std::optional<device::Stream> stream = streamAfter(array);
  const auto toHost = [&](const void* from, size_t bytes) {
    const DeviceMemory host = allocateHost(bytes);
    if (bytes > 0 && stream) {
      stream->download(host.owner.get(), viewOf(*stream, from, bytes));
    } else if (bytes > 0) {
      std::memcpy(host.owner.get(), from, bytes);
    }
    return host.owner;
  };
  const auto atHome = [&](const void* from, size_t bytes) {
    if (!stream) return toHost(from, bytes);
    const std::shared_ptr<void> copy = HostResources().allocatePadded(*stream, bytes);
    if (bytes > 0) stream->copy(viewOf(*stream, copy.get(), bytes), viewOf(*stream, from, bytes));
    return copy;
  };
  try {
    Owned<ArrowArray> copy = staysHome ? copyBatch(schema, array.array, toHost, atHome)
                                       : copyBatch(schema, array.array, toHost);
    if (stream) stream->synchronize();
    return copy;
  } catch (const InputError& error) {
    throw InputError(concat("Cannot read an Arrow device array: ", error.what()));
  }
}

}  // namespace

std::optional<device::Device> homeOf(const ArrowSchema& schema, const ArrowDeviceArray& array) {
  const bool isOnGpu = array.device_type == ARROW_DEVICE_CUDA;
  if (!isOnGpu && (array.device_type != ARROW_DEVICE_CPU || !isForced(Forced::DeviceLoads)))
    return {};
  const ArrowArray& rows = array.array;
  const bool mayLackRows = rows.null_count != 0 && rows.n_buffers > 0 && rows.buffers != nullptr &&
                           rows.buffers[0] != nullptr;
  if (mayLackRows || typesDependOnValues(schema)) return std::nullopt;
  return isOnGpu ? gpuOf(array) : device::Device::cpu();
}

void awaitArray(const ArrowDeviceArray& array) {
  if (const auto stream = streamAfter(array)) stream->synchronize();
}

Owned<ArrowArray> copyToHost(const ArrowSchema& schema, const ArrowDeviceArray& array) {
  return copyRows(schema, array, false);
}

Owned<ArrowArray> copyAtHome(const ArrowSchema& schema, const ArrowDeviceArray& array) {
  return copyRows(schema, array, true);
}

std::vector<Owned<ArrowArray>> copiesOnHost(const ArrowSchema& schema,
                                            std::span<const Owned<ArrowArray>> batches,
                                            const device::Device& home) {
  const ArrowDeviceType type = device::isGpu(home) ? ARROW_DEVICE_CUDA : ARROW_DEVICE_CPU;
  std::vector<Owned<ArrowArray>> copies;
  for (const Owned<ArrowArray>& batch : batches)
    copies.push_back(copyToHost(schema, {*batch, home.info().index, type}));
  return copies;
}

Owned<ArrowSchema> schemaOf(ArrowDeviceArrayStream& stream) {
  if (stream.release == nullptr || stream.get_schema == nullptr || stream.get_next == nullptr) {
    throw InputError("The Arrow stream is released or malformed");
  }
  Owned<ArrowSchema> schema;
  checkStatus(stream, stream.get_schema(&stream, schema.get()));
  if (!schema) throw InputError("The Arrow stream has no schema");
  return schema;
}

ArrowDeviceArray nextBatch(ArrowDeviceArrayStream& stream) {
  ArrowDeviceArray placed{};
  checkStatus(stream, stream.get_next(&stream, &placed));
  return placed;
}

Owned<ArrowArrayStream> hostStream(Owned<ArrowDeviceArrayStream> stream) {
  const auto source = std::make_shared<Owned<ArrowDeviceArrayStream>>(std::move(stream));
  const auto schema = std::make_shared<Owned<ArrowSchema>>(schemaOf(*source->get()));
  const auto next = [source, schema] {
    ArrowDeviceArray placed = nextBatch(*source->get());
    Owned<ArrowArray> batch(&placed.array);
    if (!batch || placed.device_type == ARROW_DEVICE_CPU) return batch;
    return copyToHost(**schema, placed);
  };
  return functionStream([source] { return schemaOf(*source->get()); }, next);
}

}  // namespace kiln
