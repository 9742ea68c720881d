#include "QueryEngine/Arrow/ArrowStream.h"

#include <cerrno>
#include <exception>
#include <string>
#include <system_error>

#include "QueryEngine/Arrow/ArrowView.h"
#include "Shared/Text.h"
#include "kiln/Error.h"

namespace kiln {
namespace {

template <typename State, typename Stream>
State& stateOf(Stream* stream) {
  return *static_cast<State*>(stream->private_data);
}

template <typename State, typename Stream>
void releaseStream(Stream* stream) {
  delete static_cast<State*>(stream->private_data);
  stream->release = nullptr;
}

struct StreamFunctions {
  std::function<Owned<ArrowSchema>()> schema;
  std::function<Owned<ArrowArray>()> next;
  std::exception_ptr failure;
  std::string error;

  template <typename Struct>
  int answer(const std::function<Owned<Struct>()>& function, Struct* out) {
    failure = nullptr;
    error.clear();
    try {
      *out = function().release();
      return 0;
    } catch (const std::bad_alloc&) {
      return ENOMEM;
    } catch (const std::exception& thrown) {
      failure = std::current_exception();
      error = thrown.what();
      if (dynamic_cast<const TimeoutError*>(&thrown) != nullptr) return ETIMEDOUT;
      if (dynamic_cast<const InterruptedError*>(&thrown) != nullptr) return ECANCELED;
      return dynamic_cast<const OutOfMemoryError*>(&thrown) != nullptr ? ENOMEM : EIO;
    }
  }
};

struct PlacedStream {
  Owned<ArrowArrayStream> stream;
  int gpu;
};

void checkOpen(const ArrowArrayStream& stream) {
  if (stream.release == nullptr || stream.get_schema == nullptr || stream.get_next == nullptr) {
    throw InputError("The Arrow stream is released or malformed");
  }
}

void checkStatus(ArrowArrayStream& stream, int status) {
  if (status == 0) return;
  const bool isOurs = stream.release == releaseStream<StreamFunctions, ArrowArrayStream>;
  if (isOurs && stateOf<StreamFunctions>(&stream).failure) {
    std::rethrow_exception(stateOf<StreamFunctions>(&stream).failure);
  }
  const char* reason = stream.get_last_error != nullptr ? stream.get_last_error(&stream) : nullptr;
  const std::string message =
      reason != nullptr && *reason != '\0'
          ? reason
          : "The Arrow stream failed: " + std::generic_category().message(status);
  if (status == ENOMEM) throw OutOfMemoryError(message);
  throw InputError(message);
}

}  // namespace

Owned<ArrowArrayStream> functionStream(std::function<Owned<ArrowSchema>()> schema,
                                       std::function<Owned<ArrowArray>()> next) {
  ArrowArrayStream stream{
      .get_schema =
          [](ArrowArrayStream* self, ArrowSchema* out) {
            auto& state = stateOf<StreamFunctions>(self);
            return state.answer(state.schema, out);
          },
      .get_next =
          [](ArrowArrayStream* self, ArrowArray* out) {
            auto& state = stateOf<StreamFunctions>(self);
            return state.answer(state.next, out);
          },
      .get_last_error =
          [](ArrowArrayStream* self) { return stateOf<StreamFunctions>(self).error.c_str(); },
      .release = releaseStream<StreamFunctions>,
      .private_data = new StreamFunctions{std::move(schema), std::move(next)}};
  return Owned<ArrowArrayStream>(&stream);
}

Owned<ArrowArrayStream> batchStream(Owned<ArrowSchema> schema,
                                    std::vector<Owned<ArrowArray>> batches) {
  const auto shared = std::make_shared<Owned<ArrowSchema>>(std::move(schema));
  const auto left = std::make_shared<decltype(batches)>(std::move(batches));
  const auto next = [left, position = size_t{0}]() mutable {
    return position < left->size() ? std::move((*left)[position++]) : Owned<ArrowArray>();
  };
  return functionStream([shared] { return borrow(**shared, shared); }, next);
}

Owned<ArrowDeviceArrayStream> deviceStream(Owned<ArrowArrayStream> stream, int gpu) {
  ArrowDeviceArrayStream placed{
      .device_type = gpu < 0 ? ARROW_DEVICE_CPU : ARROW_DEVICE_CUDA,
      .get_schema =
          [](ArrowDeviceArrayStream* self, ArrowSchema* out) {
            ArrowArrayStream* inner = stateOf<PlacedStream>(self).stream.get();
            return inner->get_schema(inner, out);
          },
      .get_next =
          [](ArrowDeviceArrayStream* self, ArrowDeviceArray* out) {
            auto& state = stateOf<PlacedStream>(self);
            *out = {.device_id = state.gpu, .device_type = self->device_type};
            return state.stream->get_next(state.stream.get(), &out->array);
          },
      .get_last_error =
          [](ArrowDeviceArrayStream* self) {
            ArrowArrayStream* inner = stateOf<PlacedStream>(self).stream.get();
            return inner->get_last_error(inner);
          },
      .release = releaseStream<PlacedStream>,
      .private_data = new PlacedStream{std::move(stream), gpu}};
  return Owned<ArrowDeviceArrayStream>(&placed);
}

Owned<ArrowArray> nextBatch(ArrowArrayStream& stream, size_t columns) {
  checkOpen(stream);
  Owned<ArrowArray> batch;
  checkStatus(stream, stream.get_next(&stream, batch.get()));
  if (batch) checkBatch(*batch, columns);
  return batch;
}

std::vector<Owned<ArrowArray>> allBatches(ArrowArrayStream& stream, size_t columns) {
  std::vector<Owned<ArrowArray>> batches;
  while (Owned<ArrowArray> batch = nextBatch(stream, columns)) batches.push_back(std::move(batch));
  return batches;
}

Owned<ArrowSchema> schemaOf(ArrowArrayStream& stream) {
  checkOpen(stream);
  Owned<ArrowSchema> schema;
  checkStatus(stream, stream.get_schema(&stream, schema.get()));
  return schema;
}

void checkBatch(const ArrowArray& batch, size_t columns) {
  if (batch.release == nullptr) throw InputError("An Arrow batch is already released");
  if (batch.length < 0 || batch.offset < 0 || batch.length > INT64_MAX - batch.offset) {
    throw InputError("An Arrow batch has an impossible length or offset");
  }
  if (batch.n_children != static_cast<int64_t>(columns) ||
      (columns > 0 && batch.children == nullptr)) {
    throw InputError(concat("An Arrow batch lacks the ", columns, " columns of its schema"));
  }
  if (batch.null_count != 0 && batch.n_buffers > 0 && batch.buffers != nullptr &&
      batch.buffers[0] != nullptr &&
      ArrowBitCountSet(static_cast<const uint8_t*>(batch.buffers[0]), batch.offset, batch.length) <
          batch.length) {
    throw InputError("A row of an Arrow batch is NULL as a whole");
  }
}

}  // namespace kiln
