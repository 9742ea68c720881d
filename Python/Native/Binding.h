#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <stop_token>

#include "kiln/Session.h"

namespace kiln::python {

namespace nb = nanobind;

/// The name that Arrow's PyCapsule interface gives a capsule of each struct.
template <typename Struct>
constexpr const char* kCapsuleName = nullptr;
template <>
inline constexpr const char* kCapsuleName<ArrowArrayStream> = "arrow_array_stream";
template <>
inline constexpr const char* kCapsuleName<ArrowArray> = "arrow_array";
template <>
inline constexpr const char* kCapsuleName<ArrowSchema> = "arrow_schema";
template <>
inline constexpr const char* kCapsuleName<ArrowDeviceArrayStream> = "arrow_device_array_stream";

/// Moves the struct out of a capsule.
template <typename Struct>
Owned<Struct> fromCapsule(nb::handle capsule) {
  auto* value = static_cast<Struct*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName<Struct>));
  if (value == nullptr) throw nb::python_error();
  return Owned<Struct>(value);
}

template <typename Struct>
nb::capsule toCapsule(Owned<Struct> value) {
  return {new Struct(value.release()), kCapsuleName<Struct>, [](void* pointer) noexcept {
            auto* held = static_cast<Struct*>(pointer);
            Owned<Struct>(held).reset();
            delete held;
          }};
}

/// Runs `work` without the GIL. On the main thread Python's signal handlers run meanwhile, and if
/// one raises, as Ctrl-C's does, `work` is asked to stop and that exception is thrown.
/// @param onWait  If given, the main thread calls it now and then with the seconds that have
/// passed,
///                and in that case at last with None.
void runInterruptibly(const std::function<void(std::stop_token)>& work, nb::handle onWait = {},
                      std::stop_source stop = {});

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// For a result with `QueryOptions::onDevice`.
nb::object toDeviceRows(Result result);

/// CUDA's, on which other libraries queue their work.
void awaitDefaultStream(int gpu);

void bindRows(nb::module_& module);
void bindSession(nb::module_& module);
void bindFunctions(nb::module_& module);
void bindTensors(nb::module_& module);
void bindCluster(nb::module_& module);
void bindBench(nb::module_& module);

}  // namespace kiln::python
