#include "QueryEngine/Device/ArrowDeviceInput.h"

#include <cstring>
#include <optional>

#include "QueryEngine/Arrow/ArrowCopy.h"
#include "QueryEngine/Arrow/ArrowStream.h"
#include "QueryEngine/Device/Device.h"
#include "Shared/Text.h"
#include "kiln/device/Buffer.h"

namespace kiln {
namespace {

void checkStatus(ArrowDeviceArrayStream& stream, int status) {
  if (status == 0) return;
  const char* reason = stream.get_last_error != nullptr ? stream.get_last_error(&stream) : nullptr;
  throw InputError(reason != nullptr ? reason : concat("The Arrow stream failed with ", status));
}

Owned<ArrowSchema> schemaOf(ArrowDeviceArrayStream& stream) {
  Owned<ArrowSchema> schema;
  checkStatus(stream, stream.get_schema(&stream, schema.get()));
  if (!schema) throw InputError("The Arrow stream has no schema");
  return schema;
}

}  // namespace

Owned<ArrowArray> copyToHost(const ArrowSchema& schema, const ArrowDeviceArray& array) {
  const ArrowDeviceType type = array.device_type;
  std::optional<device::Stream> stream;
  if (type == ARROW_DEVICE_CUDA || type == ARROW_DEVICE_CUDA_HOST ||
      type == ARROW_DEVICE_CUDA_MANAGED) {
    stream.emplace(device::Device::gpu(static_cast<int>(std::max<int64_t>(array.device_id, 0))));
    if (array.sync_event != nullptr) stream->waitForNative(*static_cast<void**>(array.sync_event));
  } else if (type != ARROW_DEVICE_CPU) {
    throw InputError(concat("An Arrow array is on a device of type ", type, ", not CPU or CUDA"));
  }
  const auto read = [&](const void* from, size_t bytes) {
    const DeviceMemory host = allocateHost(bytes);
    if (bytes > 0 && stream) {
      stream->download(host.owner.get(),
                       device::Buffer::view(stream->device(), const_cast<void*>(from), bytes));
    } else if (bytes > 0) {
      std::memcpy(host.owner.get(), from, bytes);
    }
    return host.owner;
  };
  try {
    return copyBatch(schema, array.array, read);
  } catch (const InputError& error) {
    throw InputError(concat("Cannot read an Arrow device array: ", error.what()));
  }
}

Owned<ArrowArrayStream> hostStream(Owned<ArrowDeviceArrayStream> stream) {
  if (!stream || stream->get_schema == nullptr || stream->get_next == nullptr) {
    throw InputError("The Arrow stream is released or malformed");
  }
  const auto source = std::make_shared<Owned<ArrowDeviceArrayStream>>(std::move(stream));
  const auto schema = std::make_shared<Owned<ArrowSchema>>(schemaOf(*source->get()));
  const auto next = [source, schema] {
    ArrowDeviceArray placed{};
    checkStatus(*source->get(), (*source)->get_next(source->get(), &placed));
    Owned<ArrowArray> batch(&placed.array);
    if (!batch || placed.device_type == ARROW_DEVICE_CPU) return batch;
    return copyToHost(**schema, placed);
  };
  return functionStream([source] { return schemaOf(*source->get()); }, next);
}

}  // namespace kiln
