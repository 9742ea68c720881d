#include "QueryEngine/Arrow/BatchStream.h"

#include <cerrno>
#include <memory>
#include <string>

#include "QueryEngine/Arrow/ArrowExport.h"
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
      return dynamic_cast<const OutOfMemoryError*>(&thrown) != nullptr ? ENOMEM : EIO;
    }
  }
};

struct PlacedStream {
  Owned<ArrowArrayStream> stream;
  int gpu;
};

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

std::exception_ptr failureOf(const ArrowArrayStream& stream) {
  const bool isOurs = stream.release == releaseStream<StreamFunctions, ArrowArrayStream>;
  return isOurs ? stateOf<StreamFunctions>(&stream).failure : nullptr;
}

std::function<Owned<ArrowArray>()> handOut(std::vector<Owned<ArrowArray>> batches) {
  const auto left = std::make_shared<decltype(batches)>(std::move(batches));
  return [left, next = size_t{0}]() mutable {
    return next < left->size() ? std::move((*left)[next++]) : Owned<ArrowArray>();
  };
}

Owned<ArrowArrayStream> batchStream(std::vector<Field> fields,
                                    std::vector<Owned<ArrowArray>> batches) {
  return functionStream([fields = std::move(fields)] { return arrowSchema(fields); },
                        handOut(std::move(batches)));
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

}  // namespace kiln
